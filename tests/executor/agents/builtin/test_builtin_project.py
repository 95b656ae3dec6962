"""The project's instructions and skills, and the images and PDFs that the agent reads."""

import base64
import io
import re

import pytest
from PIL import Image

from tests.support.model import call, completion, fail, say


def write(bench, files):
    for name, content in files.items():
        (bench.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (bench.workspace / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def png(width, height):
    Image.new("RGB", (width, height), "red").save(data := io.BytesIO(), "png")
    return data.getvalue()


def pdf(text):
    from pypdf import PdfWriter
    from pypdf.generic import DictionaryObject, NameObject, StreamObject

    def named(**members):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in members.items()})

    writer, stream = PdfWriter(), StreamObject()
    page = writer.add_blank_page(300, 100)
    font = named(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    page.update(named(Resources=named(Font=named(F1=font))))
    stream.set_data(f"BT /F1 12 Tf 10 50 Td ({text}) Tj ET".encode())
    page.replace_contents(stream)
    writer.write(data := io.BytesIO())
    return data.getvalue()


async def test_the_agent_gets_the_instructions_and_the_names_of_the_skills(bench):
    await bench.run_goal()
    write(
        bench,
        {
            "AGENTS.md": "",
            "CLAUDE.md": "Use tabs. See @docs/style.md, not `@docs/other.md`.",
            "docs/style.md": "Keep lines short. @../CLAUDE.md",
            "docs/other.md": "UNSENT",
            ".agents/skills/release/SKILL.md": "---\ndescription: >\n  Cuts a\n  tag.\n---\nUNSENT",
            ".claude/skills/release/SKILL.md": "---\nname: release\ndescription: UNSENT\n---\n",
            ".claude/skills/triage/SKILL.md": "---\ndescription: Use when: a test fails\n---\n",
            ".claude/skills/deploy/SKILL.md": "---\nname: UNSENT\ndisable-model-invocation: true\n---\n",
        },
    )
    await bench.run_goal()
    await bench.run_goal(agent={"tools": []})
    bare, informed, without_tools = (request.system for request in bench.model.requests)
    assert "project" not in (bare + without_tools).replace(str(bench.workspace), "")
    assert informed.startswith(bare.partition(" start there.")[0])
    assert informed.count("Use tabs.") == informed.count("Keep lines short.") == 1
    assert "- release (.agents/skills/release/SKILL.md): Cuts a tag." in informed
    assert "- triage (.claude/skills/triage/SKILL.md): Use when: a test fails" in informed
    assert "UNSENT" not in informed


async def test_long_instructions_and_many_skills_are_cut_and_the_cut_is_marked(bench):
    skill = f"---\ndescription: {'word ' * 100}\n---\n"
    write(bench, {f".agents/skills/s{number}/SKILL.md": skill for number in range(12)})
    write(bench, {"AGENTS.md": "".join(f"rule {number}\n" for number in range(1, 9000))})
    await bench.run_goal(agent={"context": 6000})
    system = bench.model.requests[0].system
    last, following = re.search(r"rule (\d+)\n\[cut here; .*first_line=(\d+)", system).groups()
    assert (int(following), len(system) < 7000) == (int(last) + 1, True)
    assert "more are left out" in system
    assert "AGENTS.md is too long" in bench.recorded()


async def test_a_link_shows_no_file_from_outside(any_sandbox):
    bench = any_sandbox
    private = bench.services.home / "private"
    private.mkdir()
    (private / "SKILL.md").write_text("---\ndescription: PRIVATE\n---\n")
    write(bench, {"docs/rules.md": "Use tabs.", ".claude/skills/own/SKILL.md": "---\ndescription: Own.\n---"})
    (bench.workspace / "AGENTS.md").symlink_to(private / "SKILL.md")
    (bench.workspace / "CLAUDE.md").symlink_to("docs/rules.md")
    (bench.workspace / ".claude/skills/other").symlink_to(private)
    await bench.run_goal()
    system = bench.model.requests[0].system
    assert ("Use tabs." in system, "Own." in system, "PRIVATE" in system) == (True, True, False)
    assert "AGENTS.md is not given to the agent" in bench.recorded()


async def test_an_image_is_scaled_sent_and_reserved_but_not_stored(bench, protocol):
    write(bench, {"shot.png": png(3136, 1000)})
    prompt = {"kind": "prompt", "text": "Look.", "session": "s"}
    await bench.run_goal(call("read_file", path="shot.png"), say("Red."), actions=[prompt])
    (sent,) = re.findall(r"iVBOR[\w+/=]+", bench.model.requests[1].text)
    assert Image.open(io.BytesIO(base64.b64decode(sent))).size == (1568, 500)
    assert bench.host.reservations[1].input > 6500 + 1568 * 500 / 196
    stored = bench.recorded(
        bench.host.transcript, [each.history for each in bench.host.conversations.values()]
    )
    assert ("3136 by 1000" in stored, "iVBOR" in stored, "PNG" in stored) == (True, False, False)


async def test_an_image_is_sent_once_by_a_server_that_gives_all_calls_one_id(bench):
    def read(path):
        function = {"name": "read_file", "arguments": f'{{"path": "{path}"}}'}
        return completion({"tool_calls": [{"id": "call_0", "type": "function", "function": function}]})

    write(bench, {"a.png": png(8, 8), "b.txt": "text"})
    await bench.run_goal(read("b.txt"), read("a.png"), read("b.txt"), say("done"))
    assert [request.text.count("iVBOR") for request in bench.model.requests] == [0, 0, 1, 1]


async def test_an_image_that_the_budget_has_no_room_for_is_left_out(bench):
    write(bench, {"a.png": png(8, 8)})
    bench.host.allowance = 9000
    (result,) = await bench.results(call("read_file", path="a.png"))
    assert "cannot take" in result and "without its images and PDFs: tokens_per_run" in bench.recorded()


async def test_a_model_that_refuses_an_image_is_told_so_and_goes_on(bench):
    write(bench, {"a.png": png(8, 8), "broken.png": png(8, 8)[:20]})
    read, refusal = call("read_file", path="a.png"), fail(404, "No endpoints found that support image input")
    outcome = await bench.run_goal(read, refusal, read + call("read_file", path="broken.png"), say("done"))
    assert outcome.ending == "succeeded", outcome.message
    assert ["iVBOR" in request.text for request in bench.model.requests] == [False, True, False, False]
    first, second, broken = bench.model.requests[-1].tool_results
    assert first == second == "error: a.png is an image of 8 by 8 pixels, which this model cannot take"
    assert "broken.png is damaged" in broken


@pytest.mark.parametrize(
    ("kind", "text", "result"),
    [
        ("anthropic", "Total 42", None),
        ("anthropic", "Key key-of-ANTHROPIC", "[page 1 of 1]\nKey [redacted]"),
        ("compatible", "Total 42", "[page 1 of 1]\nTotal 42"),
    ],
)
async def test_a_pdf_goes_whole_to_a_model_that_takes_it_and_else_as_text(bench, kind, text, result):
    bench.use_provider(kind)
    write(bench, {"bill.pdf": pdf(text)})
    (heard,) = await bench.results(call("read_file", path="bill.pdf"))
    assert ("JVBERi" in bench.model.requests[1].text) is (result is None)
    assert heard == result if result else bench.host.reservations[1].input > 6500
