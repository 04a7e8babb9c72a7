# Later releases must read snapshot-v2-shell.json, which was made under this file, unchanged.
extends: [shell, files, destructive]
vars: {workspace: /srv/app, api_key: kq81-zz7w}
tools:
  bash: {shell: args.command}
remember:
  status: {tool: get_order, key: args.order, value: result.json.status}
rules:
  - {id: closed, tool: refund, when: 'rollout.memory.status[?args.order].orValue("") == "closed"', action: reject}
  - {id: publish, tool: publish, action: ask, message: "It uses ${vars.api_key}."}
