"""The official MCP client, over real stdio and real HTTP."""

import asyncio
import json
import os
import sys
from contextlib import AsyncExitStack

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client


def over_stdio(*arguments, **env):
    """Return a connector for `talk` that starts `notetree mcp` as a process, with `arguments` and
    the variables `env`.
    """
    command = ["-m", "notetree_cli", "mcp", *map(str, arguments)]
    parameters = mcp.StdioServerParameters(
        command=sys.executable, args=command, env={**os.environ, **env}
    )

    async def connect(_stack):
        return mcp.stdio_client(parameters, errlog=sys.__stderr__)

    connect.arguments = arguments
    return connect


def over_http(origin, headers):
    """Return a connector for `talk` that sends `headers` to the MCP server at `origin`."""

    async def connect(stack):
        client = await stack.enter_async_context(
            httpx2.AsyncClient(headers=headers, trust_env=False, verify=False, timeout=60)
        )
        return streamable_http_client(f"{origin}/mcp", http_client=client)

    return connect


def talk(connect, script):
    """Connect to an MCP server, and return the result of `await script(call, names)`.

    `await call(name, **arguments)` returns a tool's JSON, with any file that follows it under the
    key `content`. `call.count` counts the calls. `names` is the set of the listed tools.
    """

    async def run():
        async with AsyncExitStack() as stack:
            client = await stack.enter_async_context(mcp.Client(await connect(stack)))

            async def call(name, **arguments):
                call.count += 1
                result = await client.call_tool(name, arguments)
                content, *files = result.content
                reply = json.loads(content.text)
                assert bool(result.is_error) == ("error" in reply)
                assert len(files) <= (name == "get_attachment")
                return reply | {"content": files[0]} if files else reply

            call.count = 0
            has_vault = "--vault" in getattr(connect, "arguments", ())
            assert (client.server_capabilities.resources is not None) == has_vault
            return await script(call, {tool.name for tool in (await client.list_tools()).tools})

    return asyncio.run(run())


def listed_tools(connect):
    """Return each tool by its name, as the JSON that a client receives."""

    async def run():
        async with AsyncExitStack() as stack:
            client = await stack.enter_async_context(mcp.Client(await connect(stack)))
            tools = (await client.list_tools()).tools
            return {one.name: one.model_dump(by_alias=True, exclude_none=True) for one in tools}

    return asyncio.run(run())


def read_resources(connect):
    """Return the text of each resource of an MCP server, by its URI."""

    async def run():
        async with AsyncExitStack() as stack:
            client = await stack.enter_async_context(mcp.Client(await connect(stack)))
            uris = [one.uri for one in (await client.list_resources()).resources]
            return {uri: (await client.read_resource(uri)).contents[0].text for uri in uris}

    return asyncio.run(run())
