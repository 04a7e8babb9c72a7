# Keep a model from going round in circles. Waiting for a job is no loop, and neither is
# edit-and-test, since each new edit starts the count again.
vars:
  max_repeats: 3
  max_rejected_turns: 3  # turns in which nothing ran, after which a call that the default policy rejects stops the rollout
  max_refusals: 10       # refused turns or lone calls in a row, after which any refused call does

rules:
  # Two results are the same if they differ only in durations, times of day or ids: a UUID, a hexadecimal word, a token
  # such as req_011CRxYz8a, or a field such as id, requestId or pid. A change in a countdown, a cursor or the first id
  # of a listing makes a result new.
  # A call is not counted while its result says, in English, that a job is running, pending or queued. Nor is a pause,
  # after which earlier calls may be repeated: a tool with sleep or wait in its name, `action: wait`, or a command or
  # code with sleep. Neither exception applies to a tool whose name says that it acts, such as send_mail.
  - id: repeated_call
    when: call.repeats >= vars.max_repeats
    action: reject
    message: >-
      This call did not run: it has already been made ${call.repeats} times with the same arguments, and nothing has
      changed. Use its result, or try something else.
    tags: [loop]

  - id: stuck
    # A turn counts once however many calls it has, since the model has yet to see why they were refused.
    when: >-
      call.rejected && rollout.rejected_turns >= vars.max_rejected_turns
      || call.refused && rollout.rejected_in_a_row >= vars.max_refusals
      && (size(response.calls) == 0 || rollout.rejected_turns >= vars.max_refusals)
    action: stop
    message: >-
      This call did not run, and the run has ended: too many calls in a row were refused.
    tags: [loop]

tests:
  - name: the same call with the same result
    steps:
      - &read {tool: read, args: {path: a.txt}, result: hello, expect: execute}
      - *read
      - *read
      - {<<: *read, expect: reject, rule: repeated_call}
  - name: polling
    steps:
      - {<<: *read, result: 25%}
      - {<<: *read, result: 50%}
      - {<<: *read, result: 75%}
      - *read
  - name: waiting for a job
    steps:
      - &status {tool: job_status, result: {status: running}, expect: execute}
      - *status
      - *status
      - *status
  - name: cut again and again
    steps:
      - &cut
        response:
          choices:
            - finish_reason: length
              message: {tool_calls: [{id: a, type: function, function: {name: write, arguments: '{"text": "a'}}]}
        expect: [reject]
      - *cut
      - *cut
      - {<<: *cut, expect: [stop], rule: [stuck]}
