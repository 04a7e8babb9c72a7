"""A verifiers rollout through its interception server. Its own chat loop runs in this process, beside the tools."""

import json
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import httpx
import verifiers.v1 as vf
from openai import AsyncOpenAI
from renderers import configs
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast
from verifiers.v1.clients import EvalClientConfig, TrainClientConfig
from verifiers.v1.configs.agent import AgentConfig
from verifiers.v1.harnesses.null.harness import NullHarness, NullHarnessConfig
from verifiers.v1.harnesses.utils.launch import CHAT_PROGRAM_SOURCE
from verifiers.v1.runtimes.base import ProgramResult
from verifiers.v1.runtimes.subprocess import SubprocessConfig
from verifiers.v1.types import Request

from callgate.integrations.verifiers import guard
from tests.integrations.drivers import SIDE_TASK, Base, Declined, Ending
from tests.integrations.provider import MAX_TOKENS

program = {"__name__": "chat_program"}
exec(CHAT_PROGRAM_SOURCE, program)
ARGUMENTS = {
    "delete": {"paths": {"type": "array"}},
    "reset": {"scope": {"type": "string"}},
    "refund": {"amount": {"type": "integer"}},
    "help": {"input": {"type": "string"}},
    "status": {},
}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object", "properties": properties}}}
    for name, properties in ARGUMENTS.items()
]


async def call_tool(loop, tools, name, arguments):
    """In place of the program's MCP client."""
    if name == "help":
        await loop(arguments["input"])
        return "helped"
    try:
        return tools[name](**arguments)
    except Declined as error:
        return f"error: {error}"


program["call_mcp"] = call_tool


class InProcess(NullHarness):
    async def setup(self, runtime):
        pass

    async def launch(self, ctx, trace, runtime, endpoint, secret, mcp_urls, data, tool_interception_url=None):
        args = SimpleNamespace(tool_interception_url=tool_interception_url, api_key=secret)
        async with AsyncOpenAI(base_url=endpoint, api_key=secret) as client, httpx.AsyncClient() as gate:

            async def loop(prompt):
                compactor = program["Compactor"](client, ctx.model, TOOLS, False, None)
                messages = [{"role": "user", "content": prompt}]
                await program["run_chat_loop"](
                    args, compactor, messages, self.tools, loop, gate if args.tool_interception_url else None
                )

            try:
                await loop(data.prompt)
            except program["APIStatusError"] as error:
                return ProgramResult(1, "", str(error))
        return ProgramResult(0, "", "")


class ByHand(InProcess):
    """A harness whose every request is written by the test, in `script(post)`."""

    async def launch(self, ctx, trace, runtime, endpoint, secret, mcp_urls, data, tool_interception_url=None):
        headers = {"authorization": f"Bearer {secret}", "x-api-key": secret}
        async with httpx.AsyncClient(base_url=endpoint.removesuffix("/v1"), headers=headers) as client:
            await self.script(lambda path, **body: client.post(path, json=body))
        return ProgramResult(0, "", "")


class Driver(Base):
    can_ask = False
    harness = InProcess

    def client(self):
        return EvalClientConfig(base_url=self.provider.url, api_key_var="OPENAI_API_KEY")

    def build(self):
        driver = self

        class Work(vf.Task):
            async def own_approval(self, request: Request) -> Request | None:
                last = request.messages[-1]
                if last.role == "tool" and not last.content and not driver.answer(last.name):
                    last.content = "Not allowed."
                    return request
                return None

            async def guardrail(self, response: vf.Response) -> None:
                async with AsyncOpenAI(base_url=driver.provider.url) as client:
                    await client.chat.completions.create(
                        model="gpt-4o", messages=[{"role": "user", "content": SIDE_TASK}]
                    )

            def stops_at_the_response(self, response: vf.Response) -> bool:
                return True

            def stops_at_the_refund(self, request: Request) -> bool:
                return getattr(request.messages[-1], "name", None) == "refund"

            def replaces_the_response(self, response: vf.Response) -> vf.Response:
                return response.model_copy(update={"message": vf.AssistantMessage(content="No.")})

        # Only the twist's method becomes a hook, since verifiers copies the history for each one.
        name = (self.twist or "").removesuffix(" after").replace(" ", "_")
        if hook := getattr(Work, name, None):
            (vf.stop if name.startswith("stops") else vf.intercept)(hook)

        self.task = guard(Work, self.gate, **self.options) if self.gate else Work
        config = AgentConfig(
            harness=NullHarnessConfig(id="null"),
            runtime=SubprocessConfig(),
            model="gpt-4o",
            client=self.client(),
            sampling={"max_tokens": MAX_TOKENS},
        )
        agent = vf.Agent(config)
        agent.harness = self.harness(config.harness)
        agent.harness.tools = {tool.__name__: tool for tool in self.tools} | {"help": None}
        return agent

    async def run_one(self, task):
        trace = await self.agent.run(self.task(vf.TaskData(prompt=task)))
        if trace.errors:
            raise RuntimeError(trace.errors)
        report = trace.info.get("callgate", {})
        return Ending(report.get("stop_reason"), trace, report)


class HandDriver(Driver):
    harness = ByHand

    def play(self, script):
        self.agent.harness.script = script
        return self.run()


MARKERS = (
    "<|im_end|> <|im_start|> <|endoftext|> <think> </think> <tool_call> </tool_call> <tool_response> </tool_response> "
    "<|observation|> [gMASK] <sop> <|system|> <|user|> <|assistant|> <arg_key> </arg_key> <arg_value> </arg_value> "
    "<|vision_start|> <|vision_end|> <|image_pad|> <|video_pad|>"
)


def save_tokenizer(folder):
    """It has one token for each byte and each marker."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({byte: id for id, byte in enumerate(alphabet)}, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<|im_end|>")
    tokenizer.add_tokens(MARKERS.split())
    tokenizer.save_pretrained(folder)
    return tokenizer


class Engine(BaseHTTPRequestHandler):
    """vLLM's route for token ids. The server's `completions` are pairs of text and finish reason."""

    def do_POST(self):
        server, request = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        server.prompts.append(server.tokenizer.decode(request["token_ids"]))
        text, finish_reason = server.completions.pop(0) if server.completions else ("Done.<|im_end|>", "stop")
        ids = server.tokenizer.encode(text)
        logprobs = {"content": [{"token": f"token_id:{id}", "logprob": -0.5} for id in ids]}
        body = json.dumps({"choices": [{"token_ids": ids, "logprobs": logprobs, "finish_reason": finish_reason}]})
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        self.send_error(404)

    def log_message(self, *args):
        pass


class TrainDriver(Driver):
    """The same loop under the train client, with the provider's server as the engine."""

    def __init__(self, provider, gate, folder, renderer, completions):
        provider.RequestHandlerClass, provider.tokenizer = Engine, save_tokenizer(folder)
        provider.completions, provider.prompts = list(completions), []
        self.folder, self.renderer = folder, getattr(configs, f"{renderer}RendererConfig")()
        super().__init__(provider, gate)

    def client(self):
        return TrainClientConfig(
            base_url=self.provider.url,
            api_key_var="OPENAI_API_KEY",
            renderer=self.renderer,
            renderer_model_name=str(self.folder),
        )
