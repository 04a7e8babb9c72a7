# The default policy. It comes first in every gate, only rejects, and never stops a rollout.
# A locked rule cannot be disabled, exempted or shadowed: a call that may be incomplete never runs.
rules:
  - id: interrupted_response
    when: response.stop == "interrupted"
    action: reject
    message: >-
      This call did not run: the response broke off before its end, so the call may have arrived incomplete.
      Send it again.
    tags: [provider_fault]
    locked: true

  - id: lost_call
    when: call.syntax == "lost"
    action: reject
    message: >-
      Your call${call.name == "" ? "" : " to `" + call.name + "`"} did not run:
      ${response.stop == "length" ? "the response reached its token limit before the call was whole" : call.problem == "" ? "it did not arrive as a call" : call.problem}.
      Send it again as a proper tool call${response.stop == "length" ? ", with less in it" : ""}.
    tags: [malformed_tool_call]
    locked: true

  - id: failed_response
    when: response.stop == "error"
    action: reject
    message: >-
      This call did not run: the provider reported an error in the response that held it. Send it again.
    tags: [provider_fault]
    locked: true

  - id: replaced_call
    when: call.replaced
    action: reject
    message: >-
      An earlier call did not run: another model took over the response after it. Make the call if it is still needed.
    locked: true

  - id: filtered_response
    when: response.stop == "filtered"
    action: reject
    message: >-
      This call did not run: a refusal or a safety filter ended the response that held it. Take another approach.

  - id: truncated_arguments
    when: call.syntax == "truncated"
    action: reject
    message: >-
      This call did not run: its arguments arrived
      incomplete${response.stop == "length" ? ", because the response reached its token limit" : call.problem == "" ? "" : " (" + call.problem + ")"}.
      Send the whole call again, with less in it; split long content over several calls.
    tags: [malformed_tool_call, cut]
    locked: true

  - id: malformed_arguments
    when: call.syntax == "malformed"
    action: reject
    message: >-
      This call did not run: its arguments could not be read${call.problem == "" ? "" : " (" + call.problem + ")"}.
      Send it again, with the arguments as one valid JSON object.
    tags: [malformed_tool_call, invalid_call]
    locked: true

  # A cut leaves no mark on arguments that are empty, free text, or already parsed by someone else.
  - id: unverifiable_arguments
    when: call.trailing && response.stop != "end" && call.syntax in ["empty", "object", "text"]
    action: reject
    message: >-
      This call did not run: the response ${response.stop == "length" ? "reached its token limit" : "did not end normally"}
      at this call, so its arguments may have arrived incomplete.
      Send the whole call again, with less in it; split long content over several calls.
    tags: [malformed_tool_call, cut]
    locked: true

  # vLLM, Ollama and LiteLLM close unfinished JSON themselves. Disable this only for a server that does not.
  - id: trailing_call
    when: call.trailing && response.stop == "length" && call.syntax == "strict"
    action: reject
    message: >-
      This call did not run: the response reached its token limit at this call, so its arguments may have
      arrived incomplete. Send the whole call again, with less in it; split long content over several calls.
    tags: [malformed_tool_call, cut]

  - id: duplicate_call
    when: call.duplicate
    action: reject
    message: >-
      This call did not run: it is a copy of an earlier call in the same response. Use that call's result.

  # The model planned these actions as a sequence: typing makes no sense once the click before it did not happen.
  - id: halted_batch
    when: >-
      response.format == "anthropic" && (call.namespace in ["computer", "browser"] || call.name == "computer")
      && call.follows_refusal
    action: reject
    message: >-
      Not executed: an earlier ${call.namespace == "browser" ? "" : "computer "}action in this turn failed.

  - id: unknown_tool
    when: "!tool.known"
    action: reject
    message: >-
      This call did not run: ${call.name == "" ? "it names no tool" : "there is no tool named `" + call.name + "`"}.
      ${size(tool.alternatives) == 0 ? "Use only the tools that you were given" : "Use one of: " + tool.alternatives.join(", ")}.
    tags: [invalid_call]

  - id: schema_violation
    when: call.schema_error != ""
    action: reject
    message: >-
      This call did not run: its arguments do not fit the schema of `${call.name}`: ${call.schema_error}.
      Correct them and send it again.
    tags: [invalid_call]
