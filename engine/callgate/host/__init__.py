"""What the adapters share. `tap` copies the provider's response, `evidence` joins it with the framework's calls, a
`Conversation` decides and claims them, and a `Keeper` holds the gate and starts or restores conversations.
"""

from callgate.host.conversation import NO_APPROVER, Conversation
from callgate.host.evidence import Turn
from callgate.host.keeper import KEY, TWO_GATES, TWO_VARS, Keeper, Options, mix_in
from callgate.host.tap import Tap
from callgate.host.versions import importing

__all__ = [
    "KEY",
    "NO_APPROVER",
    "TWO_GATES",
    "TWO_VARS",
    "Conversation",
    "Keeper",
    "Options",
    "Tap",
    "Turn",
    "importing",
    "mix_in",
]
