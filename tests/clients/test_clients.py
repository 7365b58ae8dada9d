"""The real Claude Code, Codex and Python SDK, set up by `fumehood connect`. Run by ./run."""

import asyncio
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import claude_agent_sdk
import codex_cli_bin
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

from models import Model

FUMEHOOD = os.environ["FUMEHOOD"]
HOME = Path(os.environ["FUMEHOOD_HOME"])
CLAUDE = Path(claude_agent_sdk.__file__).parent / "_bundled/claude"
CODEX = Path(codex_cli_bin.__file__).parent / "bin/codex"
QUERY = Path(__file__).parent.parent / "fixtures/fasta/plain.fa"
URL = "http://127.0.0.1:7333/mcp"
SEARCH = "run_homology_search"

transports = pytest.mark.parametrize("transport", ["stdio", "http"])


def run(*command, **options):
    done = subprocess.run(
        command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=120, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)


@pytest.fixture(scope="session")
def token():
    server = subprocess.Popen([FUMEHOOD, "serve"], stderr=subprocess.PIPE, text=True)
    assert any("listening" in line for line in server.stderr)
    yield run(FUMEHOOD, "token", "create", "ada").strip()
    run(FUMEHOOD, "stop")
    server.wait()


@pytest.fixture
def desk(tmp_path, token):
    """A user's folder and environment, with nothing of this machine's."""
    shutil.copy(QUERY, tmp_path / "hbb.fasta")
    env = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin", "FUMEHOOD_TOKEN": token}
    return {"cwd": tmp_path, "env": env}


def connect(desk, client, transport):
    env = desk["env"] | {"FUMEHOOD_HOME": str(HOME)}
    url = ["--url", URL] if transport == "http" else []
    run(FUMEHOOD, "connect", client, "--write", *url, cwd=desk["cwd"], env=env)


def search_arguments(transport):
    return {"query": "hbb.fasta" if transport == "stdio" else QUERY.read_text(), "database": "demo"}


def assert_hits(shown):
    assert "P02135" in shown and "K4G713" in shown, shown[-3000:]


def claude(desk, model, *flags):
    desk["env"] |= {
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "dummy",
        "ENABLE_TOOL_SEARCH": "false",
    }
    common = (
        "--mcp-config .mcp.json --strict-mcp-config --permission-mode default"
        " --allowedTools mcp__fumehood --output-format stream-json --verbose"
    )
    return [CLAUDE, "-p", *flags, *common.split()]


@transports
def test_claude_code_gets_the_hits(desk, transport):
    connect(desk, "claude-code", transport)
    model = Model(SEARCH, search_arguments(transport))
    desk["env"]["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    run(*claude(desk, model, "go"), **desk)
    assert_hits(model.shown())


@transports
def test_claude_code_follows_a_long_job_as_a_task(desk, transport):
    slow = {
        "name": "slow",
        "description": "Takes a while.",
        "image": "fumehood/hmmer",
        "command": ["sh", "-c", "sleep 4; echo the answer is $((6 * 7))"],
    }
    (HOME / "tools").mkdir(exist_ok=True)
    (HOME / "tools/slow.yaml").write_text(json.dumps(slow))
    connect(desk, "claude-code", transport)
    # The call returns long before the job ends, and the model makes no other.
    model = Model("slow", {"wait_seconds": 0.2})
    desk["env"]["CLAUDE_AUTO_BACKGROUND_TASKS"] = "1"
    command = claude(desk, model, "--input-format", "stream-json")
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True, **desk) as client:
        try:
            message = {"type": "user", "message": {"role": "user", "content": "go"}}
            print(json.dumps(message), file=client.stdin, flush=True)
            until(lambda: "the answer is 42" in model.shown())
        finally:
            client.kill()


@transports
def test_codex_gets_the_hits_unattended(desk, transport):
    model = Model(SEARCH, search_arguments(transport))
    config = desk["cwd"] / ".codex/config.toml"
    config.parent.mkdir()
    config.write_text(
        'model = "mock"\nmodel_provider = "mock"\n[model_providers.mock]\nname = "mock"\n'
        f'base_url = "{model.url}/v1"\nwire_api = "responses"\nenv_key = "MOCK_KEY"\n'
    )
    connect(desk, "codex", transport)
    desk["env"]["MOCK_KEY"] = "dummy"
    required = "mcp_servers.fumehood.required=true"
    run(CODEX, "exec", "-c", required, "--skip-git-repo-check", "--json", "go", **desk)
    assert_hits(model.shown())


@transports
def test_the_python_sdk_gets_the_hits_and_their_file(desk, transport, token):
    if transport == "stdio":
        env = {"FUMEHOOD_HOME": str(HOME)}
        server = StdioServerParameters(command=FUMEHOOD, args=["stdio"], env=env, cwd=desk["cwd"])
    else:
        http = create_mcp_http_client(headers={"Authorization": f"Bearer {token}"})
        server = streamable_http_client(URL, http_client=http)

    async def search():
        async with Client(server) as client:
            assert SEARCH in [tool.name for tool in (await client.list_tools()).tools]
            result = await client.call_tool(SEARCH, search_arguments(transport))
            assert_hits(result.content[0].text)
            table = await client.read_resource(result.structured_content["files"][0]["uri"])
            assert_hits(table.contents[0].text)

    asyncio.run(search())
