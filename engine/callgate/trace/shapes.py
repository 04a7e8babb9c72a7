"""Secrets that have no name beside them: known by their own shape, or by their place in a command or a call.

Each is a pattern for RE2, and the group that matches is the secret. A prefix stays, to show what kind it was.
"""

_START = r"(?:\b|\\[nrt])"
_SAME_COMMAND = r"(?:[^\n|;&]|&[^\n&]|\\\r?\n)*?"
_WORD = r"""("[^"]*"?|'[^']*'?|[^\s;]+)"""
_LONE_WORD = r"""("[^"]*"?|'[^']*'?|[^\s;|&<>/-][^\s;]*)"""
"""A word that is no option and no operator."""
_FLAGS = r"(?: +-\w+)*"
_OPERAND = r""" +(?:"[^"]*"|'[^']*'|[^\s;|&<>-]\S*)"""
_STRING = r"""(?:"([^"]*)"|'([^']*)')"""
_ARGUMENT = r"[^(),\n]+,\s*"

_CREDENTIALS = (
    r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.+?)(?:-----END|$)",
    _START + r"(?:sk|xox[a-z]|xapp|glpat|xai|pypi|pplx)-([\w-]{16,})",
    _START + r"(?:gh[pousr]|github_pat|[sr]k_live|[sr]k_test|whsec|dckr_pat|do[opr]_v1|shp(?:at|ss))_([\w-]{16,})",
    _START + r"(?:hf|npm|gsk|r8|lin_api|ntn)_([[:alnum:]]{30,})",
    r"A[KS]IA([A-Z0-9]{16})\b",
    _START + r"(?:AIza|GOCSPX-|ya29\.|SG\.|hvs\.|AGE-SECRET-KEY-)([\w.-]{28,})",
    _START + r"eyJ([\w-]{8,}(?:\.[\w-]*)*)",
    r"(?i)\bbearer +([\w.~+/=-]{16,})",
    r"(?i)\bcookie: *([^\r\n'\" ][^\r\n'\"]*)",
)
_IN_ADDRESSES = (
    r"://[^\s/:@]*:([^\s/]+)@",
    # A password with a slash. On the web that would be a port and a path.
    r"\b(?:postgres|mysql|mariadb|mongodb|redis|amqp)[\w+]*://[^\s/:@]*:([^\s@]+)@",
    r"://([\w-]{20,})@",
    r"\w:([^\s:]+)@(?:tcp|unix)\(",
    # A line of `.pgpass`. The port tells it from an IPv6 address, and from what `grep -n` prints.
    r"""(?:^|[\s"']|\\n)[\w.*/-]+:(?:[56]\d{3}|\d{5}|\*)"""
    r""":[A-Za-z_*][\w.-]*:[A-Za-z_*][\w.@-]*:(\S*[^\s"'])""",
    r"(?i)[?&](?:sig|(?:x-amz-|x-goog-)?signature)=([^\s&'\"]+)|[?&]key=([\w-]{20,})",
    r"(?:hooks\.slack\.com/services/|discord\.com/api/webhooks/|api\.telegram\.org/bot)([\w/:-]+)",
)
_IN_CODE = (
    rf"(?:(?:Basic|Digest)Auth|Credentials?|\b(?:login|auth|authenticate))\(\s*{_ARGUMENT}{_STRING}",
    r"\b(?:getConnection|FTP|FTP_TLS|PDO|Sequelize|mysqli|mysqli?_connect|(?:pymysql|MySQLdb|pymssql)\.connect)"
    rf"\(\s*{_ARGUMENT}{_ARGUMENT}{_STRING}",
    rf"ConvertTo-SecureString +(?:-String +)?{_STRING}",
    r"(?i)\bidentified (?:with \w+ )?by +('[^']*'?)",
)

# What comes just before the password, by program.
_OPTIONS = {
    r"mysql\w*|mariadb|7za?|rar|unrar": "-p",
    r"sshpass|(?:docker|podman|az|oc|cf|registry) login|mongo(?:sh|dump|restore|export|import)|twine": "-p *",
    r"sqlcmd|bcp|zip|unzip|mosquitto_[ps]ub|ipmitool": "-P +",
    r"useradd|usermod|security (?:unlock|create)-keychain": "-p +",
    r"security add-\w+-password": "-w +",
    r"redis-cli": r"(?:-a|(?i:auth)(?: +[\w.-]+)?) +",
    r"mysqladmin|nmcli|grafana-cli|neo4j-admin": r"(?:reset-admin-|set-initial-)?password +",
    r"ldap(?:search|add|modify|delete|whoami)": "-w +",
    r"openssl (?:enc|aes[\w-]*)": "-[kK] +",
    r"ssh-keygen": "-[NP] +",
    r"gh secret set": "(?:-b|--body)[ =]",
    r"lftp": r"-u +[^\s,]+,",
    r"smbclient|rpcclient": r"-U *[^\s%]+%",
    r"sqlplus|expdp|impdp": r"\w+/",
    r"curl": r"(?:-b +\S+?=|(?:-E|--cert) +[^\s:]+:)",
}
# What stands between the program and a password that has no option of its own.
_POSITIONS = {
    "htpasswd": rf"{_FLAGS} +-\w*(?:n\w*b|b\w*n)\w*{_FLAGS}{_OPERAND}",
    "htpasswd|mosquitto_passwd": rf"{_FLAGS} +-[^\Wn]*b[^\Wn]*{_FLAGS}{_OPERAND}{_OPERAND}",
    "rabbitmqctl": rf" +(?:add_user|authenticate_user|change_password){_OPERAND}",
    "samba-tool +user +(?:add|create)|wpa_passphrase|net +user|dscl +\\S+ +-passwd": _OPERAND,
    "net +use": r"(?: +\w:)? +[\\/]\S+(?: +/\S+)*",
    "openssl +passwd|mkpasswd": r"(?: +(?:-salt|-[mSR]) +\S+| +-(?:\d|apr1|crypt|-\w+=\S+))*",
    "vault +login": "",
}
_IN_COMMANDS = (
    *(rf"\b(?:{programs})\b{_SAME_COMMAND}\s{option}{_WORD}" for programs, option in _OPTIONS.items()),
    # HTTPie's names also start every address, so a space must follow them.
    rf"""(?:^|[\s"'(])(?:https?|xhs?)(?:[ \t]{_SAME_COMMAND})?\s-a +(?:[^\s:"']+:)?{_WORD}""",
    *(rf"\b(?:{programs}){between} +{_LONE_WORD}" for programs, between in _POSITIONS.items()),
    rf"\b(?:chpasswd|sudo -S)\b{_SAME_COMMAND}<<< *{_WORD}",
    rf"\b(?:echo|printf) +(?:-n +)?(?:['\"]?\$\S+|{_WORD}) *\|{_SAME_COMMAND}"
    r"(?:--password-stdin|--with-token|chpasswd|sudo -S|passwd --stdin)",
)

SHAPES = (*_CREDENTIALS, *_IN_ADDRESSES, *_IN_CODE, *_IN_COMMANDS)

_USER_OPTION = r"""[\s"'](?:-[a-zA-Z]{0,8}[uU]|--(?:proxy-)?user)(?:\\*["'],)?[\s=\\]*"""
CURL_LOGIN = _USER_OPTION + r"""(?:"[^\s:"]*:([^"]+)|'[^\s:']*:([^']+)|[^\s:]*:([^\s'"]+))"""
"""A secret only after the word `curl`, since `docker run -u 1000:1000` holds none."""
