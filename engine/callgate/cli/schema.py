"""`callgate schema`: the policy format as JSON Schema."""

import json

from callgate.policy.schema import PolicyFile
from callgate.tools.wording import types


def schema() -> None:
    """Print the JSON Schema of policy files, for editors."""
    document = PolicyFile.model_json_schema()
    for section in document["properties"].values():
        # A section whose entries are all commented out is null, and the loader accepts that.
        if isinstance(section.get("default"), list | dict):
            section["type"] = [*types(section), "null"]
    print(json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema"} | document, indent=2))
