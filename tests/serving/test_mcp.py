"""The MCP tools, through the SDK's own client and a real process."""

import asyncio
import sys

import pytest
from mcp import Client, StdioServerParameters

import linkwell
from servers import serving

FACT = {"head": "person700", "relation": "lives_in", "tail": "city5"}
CALLS = {
    "predict_tail": {"head": "Person no. 700", "relation": "lives in", "k": 2, "explain": True},
    "predict_head": {
        "tail": "new",
        "relation": "lives_in",
        "given": [["firm1", "based_in", "new"]],
    },
    "predict_relation": {"head": "person700", "tail": "city5"},
    "score_triples": {"triples": [[*FACT.values()]]},
    "explain": FACT,
    "find_entities": {"text": "paris", "types": ["capital"]},
    "similar_entities": {"entity": "firm1"},
    "get_entity": {"entity": "person700"},
    "model_info": {},
}


async def session(model, env):
    command = StdioServerParameters(
        command=sys.executable, args=["-m", "linkwell", "mcp", model], env=env
    )
    async with Client(command) as client:
        tools = (await client.list_tools()).tools
        results = {name: await client.call_tool(name, asked) for name, asked in CALLS.items()}
        return tools, results, await client.call_tool("explain", FACT | {"head": "persn700"})


@pytest.mark.parametrize("is_remote", [False, True])
def test_every_tool_only_reads_and_answers_as_the_model_does(labelled, tmp_path, is_remote):
    if is_remote:
        (tmp_path / "tokens").write_text(token := "0123456789abcdef")
        with serving(labelled, "--token-file", tmp_path / "tokens") as server:
            tools, results, failed = asyncio.run(session(server.address, {"LINKWELL_TOKEN": token}))
    else:
        tools, results, failed = asyncio.run(session(str(labelled), None))
    assert {own.name for own in tools if own.annotations.read_only_hint and own.description} == {
        *CALLS
    }
    assert len(tools) == len(CALLS)
    assert [name for name, own in results.items() if own.is_error] == []
    expected = linkwell.load(labelled).predict_tail(**CALLS["predict_tail"])
    for ours, theirs in zip(
        results["predict_tail"].structured_content["predictions"], expected, strict=True
    ):
        assert ours["evidence"] == [*map(str, theirs.evidence)]
        assert (ours["label"], ours["probability"]) == (
            theirs.label,
            pytest.approx(theirs.probability),
        )
    assert failed.is_error and "nearest known names: 'person700'" in failed.content[0].text
