"""The proxy: it stands where the provider stood, and hands an agent only the calls that the gate lets run.

server (routes) -> exchange (one request's HTTP) -> outcome (what the agent gets)
outcome -> held (the response's bytes), and visit (its decisions) -> turns, stand_ins (what is stored)

Only `server`, `exchange`, `passing` and `upstream` know HTTP. What a format needs is in its relay, in `formats`.
"""
