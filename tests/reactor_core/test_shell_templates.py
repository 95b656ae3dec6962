import os
import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from reactor_core.errors import Repairable
from reactor_core.templates import CommandLine, render_command, render_shell

X = "{{ payload.x }}"
AWKWARD = (
    "$(touch marker); `touch marker` a[$(touch marker)]  * ~ \"q\" 'q' \\ \\n\nEOF\n) } {{ 7*7 }} 你好 $HOME"
)
load = TypeAdapter(CommandLine).validate_python


@pytest.fixture(params=["dash", "bash", "bash --posix"])
def run(request, tmp_path):
    shell = request.param.split()
    if not shutil.which(shell[0]):
        pytest.skip(f"{shell[0]} is not installed")
    (tmp_path / "bystander").touch()

    def run(template, x):
        script = render_shell(load(template), {"payload": {"x": x, "yes": True, "list": [x, x]}})
        env = {"PATH": os.environ["PATH"], **script.env}
        done = subprocess.run([*shell, "-c", script.text], env=env, cwd=tmp_path, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b""), script.text
        assert not (tmp_path / "marker").exists()
        return done.stdout.decode()

    return run


# In the expected output, @ stands for the value.
PLACES = [
    ("printf '<%s>' X", "<@>"),
    ("printf '<%s>' \"X\" 'X'", "<@><@>"),
    ("printf '<%s>' aXb \"a X b\" 'a X b' XX", "<a@b><a @ b><a @ b><@@>"),
    ("printf '<%s>' \"it's X\" 'say \"X\"'", '<it\'s @><say "@">'),
    ("printf '<%s>' \\\" X \\' X", "<\"><@><'><@>"),
    ("printf '<%s>' \\X \"\\X\" '\\X' \\\\X", "<\\@><\\@><\\@><\\@>"),
    ("printf '<%s>' $X \"$X\" '$X'", "<$@><$@><$@>"),
    ("v=1; printf '<%s>' $vX \"$vX\" ${#v}X ${v%2}X", "<1@><1@><1@><1@>"),
    ('v=X; export w=X; printf \'<%s>\' "$v" "$w"', "<@><@>"),
    ("printf '<%s>' \"$(printf %s X \"X\" 'X')\" X", "<@@@><@>"),
    ("printf '<%s>' \"`printf %s X \\\"X\\\" 'X'`\" X", "<@@@><@>"),
    ('v=`printf %s "\\`printf %s X\\`"`; printf \'<%s>\' "$v"', "<@>"),
    ("printf '<%s>' \"$(case a in a) printf %s X;; (b) :;; esac; printf %s X) X\"", "<@@ @>"),
    ("printf '<%s>' \"$( (printf %s X); printf %s ')' X) X\"", "<@)@ @>"),
    ("printf '<%s>' \"$(echo case) X\"", "<case @>"),
    ('printf \'<%s>\' "$((1 + (2 << 1))) ${unset:-"a }"} X" X', "<5 a } @><@>"),
    ("cat <<EOF\nX \"X\" 'X' \\X\nEOF\nprintf '<%s>' X", "@ \"@\" '@' \\@\n<@>"),
    ("cat <<-EOF | cat\n\tit's X $(printf %s X) `printf %s X`\n\tEOF\nprintf %s X", "it's @ @ @\n@"),
    ("cat <<'A'; cat <<B\nit's $(\nA\nX\nB", "it's $(\n@\n"),
    ('v=$(cat <<EOF\n"X\nEOF\n); printf \'<%s>\' "$v" X', '<"@><@>'),
    ("# it's X\nprintf '<%s>' X a#X # \"X\n", "<@><a#@>"),
    ("printf '<%s>' \\\n  X", "<@>"),
    ("case X in X) printf same;; esac; case other in X) printf wrong;; esac", "same"),
    ('if [ X = "X" ]; then printf same; fi', "same"),
    ("f() { printf '<%s>' \"$1\" X; }; f X", "<@><@>"),
    ("for v in X X; do printf '<%s>' \"$v\"; done", "<@><@>"),
    ("printf '<%s>' {% if payload.yes %}\"X\"{% else %}'X'{% endif %} X", "<@><@>"),
    ("printf '<%s>' {% for v in payload.list %}{{ v }} '{{ v }}' {% endfor %}", "<@><@><@><@>"),
    ("{% set v %}a \"X{% endset %}printf '<%s>' {{ v }} '{{ v }}'", '<a "@><a "@>'),
    ("{% macro m(v) %}'{{ v }}{% endmacro %}printf '<%s>' {{ m(payload.x) }}", "<'@>"),
    ("printf '<%s>' {% filter trim %} X {% endfilter %}", "<@>"),
    ("printf '<%s>' {{ payload.x | e | length > 0 }} {{ '$(touch marker)' }}", "<true><$(touch marker)>"),
    ("printf '<%s>' {% raw %}'{{.Name}}'{% endraw %} X", "<{{.Name}}><@>"),
]


@pytest.mark.parametrize(("template", "expected"), PLACES)
def test_a_value_arrives_exactly_and_does_not_run(run, template, expected):
    assert run(template.replace("X", X), AWKWARD) == expected.replace("@", AWKWARD)


def test_an_empty_value_is_still_one_argument(run):
    assert run(f"printf '<%s>' {X} b", "") == "<><b>"


def backticks(script):
    return "`" + script.replace("\\", "\\\\").replace("`", "\\`") + "`"


def joined(parts):
    return "".join(text for text, _ in parts), "".join(output for _, output in parts)


@st.composite
def words(draw, depth=0):
    """A word of shell, and the text that it stands for."""
    parts = []
    for kind in draw(st.lists(st.integers(0, 7 if depth < 2 else 3), min_size=1, max_size=3)):
        if kind <= 3:
            bare = [(X, "@"), ("\\'", "'"), ('\\"', '"'), ("\\\\", "\\"), ("a#", "a#")]
            single = [(X, "@"), *((c, c) for c in '"\\`$( #)\n')]
            double = [(X, "@"), ('\\"', '"'), ("\\\\", "\\"), ("\\$", "$"), *((c, c) for c in "'( #)\n")]
            quote, choices = [("", bare), ("'", single), ('"', double), ("", bare[:1])][kind]
            text, output = joined(draw(st.lists(st.sampled_from(choices), min_size=1, max_size=4)))
            parts.append((quote + text + quote, output))
            continue
        text, output = draw(words(depth + 1))
        command = f"printf %s. {text}"
        substitution = [
            f"$({command})",
            f"$(case a in a) {command};; esac)",
            f"$(cat <<E{depth}\n$({command})\nE{depth}\n)",
            backticks(command).replace('"', '\\"'),
        ][kind - 4]
        parts.append((f'"{substitution}{X}"', f"{output}.@"))
    return joined(parts)


@settings(
    derandomize=True, database=None, deadline=None, max_examples=120, suppress_health_check=list(HealthCheck)
)
@given(words(), st.text(st.characters(codec="utf-8", exclude_characters="\0")) | st.just(AWKWARD))
def test_any_value_survives_any_nesting_of_quotes(run, word, value):
    text, expected = word
    try:
        output = run(f"printf '<%s>' {text}", value)
    except ValidationError as refusal:
        assert "here-document's backticks" in str(refusal)
    else:
        assert output == f"<{expected.replace('@', value)}>"


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("echo $((X + 1))", "arithmetic"),
        ('echo "$(( $(echo X) ))"', "arithmetic"),
        ("cat <<EOF\n$((X))\nEOF", "arithmetic"),
        ("((n = X))", "arithmetic"),
        ("for ((i = 0; i < X; i++)); do :; done", "arithmetic"),
        ("echo $[X]", "arithmetic"),
        ("if [[ -n a && 'X' -gt 1 ]]; then :; fi", "arithmetic"),
        ("[[ ( 1 -eq X ) ]]", "arithmetic"),
        ("[[ -v X ]]", "arithmetic"),
        ("true; let n=X", "arithmetic"),
        ("command let n=X", "arithmetic"),
        ("declare -i n=X", "arithmetic"),
        ("a[X]=1", "arithmetic"),
        ("a[1 + X]=1", "arithmetic"),
        ("a=([X]=1)", "arithmetic"),
        ("export X", "name"),
        ("read -r X", "name"),
        ("unset X", "name"),
        ("printf -v X a", "name"),
        ("[ -v X ]", "name"),
        ("echo a >& X", "2>&1"),
        ("echo ${v:-X }", "set a variable first"),
        ("echo ${v:X }", "set a variable first"),
        ("echo $'a X'", "read differently"),
        ("cat <<'EOF'\nX\nEOF", "<<EOF unquoted"),
        ('cat << "EOF"\nX\nEOF', "quoted here-document"),
        ("cat <<\\EOF\nX\nEOF", "quoted here-document"),
        ("cat <<X\na", "delimiter"),
        ("echo 'X", "single quote"),
        ('echo "X', "double quote"),
        ("echo $(echo X", "does not close"),
        ("echo `echo X", "backtick"),
        ('echo {% if payload.a %}"{% endif %}X', "branch"),
        ("echo {% for a in payload %}'{% endfor %}X", "branch"),
        ("{% if payload.a %}a{% elif payload.b %}$((X)){% endif %}", "arithmetic"),
        ("$(" * 2000 + "X", "too deeply"),
    ],
    ids=lambda value: value[:40],
)
def test_a_place_where_text_would_not_stay_text_is_refused_at_load(template, words):
    with pytest.raises(ValidationError) as refusal:
        load(template.replace("X", X))
    assert words in refusal.value.errors()[0]["msg"]


@pytest.mark.parametrize(
    "template",
    [
        "[ X -gt 1 ]",
        "[[ X == a && $n -gt 1 ]]",
        "read -r line < X",
        "echo let X 2>&1",
        "local v=X",
        "curl -v X",
    ],
)
def test_harmless_neighbours_of_those_places_load(template):
    assert load(template.replace("X", X)) == template.replace("X", X)


def test_a_mix_of_branches_that_only_one_event_brings_is_refused_when_rendered():
    template = (
        "{% for part in payload %}{% if part == 1 %}$(({% elif part == 2 %}{{ part }}{% else %})){% endif %}"
    )
    with pytest.raises(Repairable, match="arithmetic"):
        render_shell(template + "{% endfor %}", {"payload": [1, 2, 3]})


@pytest.mark.parametrize("command", [f"echo {X}", ["echo", X]])
@pytest.mark.parametrize("value", ["a\0b", "é" * 70_000], ids=["nul", "large"])
def test_a_value_that_no_command_line_carries_points_to_stdin(command, value):
    with pytest.raises(Repairable, match="stdin"):
        render_command(command, {"payload": {"x": value}})


def test_the_largest_value_allowed_does_arrive(run):
    assert run(f"printf %s {X}", "a" * 128_000) == "a" * 128_000


def test_many_values_are_limited_together():
    with pytest.raises(Repairable, match="stdin"):
        render_shell(f"echo {X * 6}", {"payload": {"x": "a" * 100_000}})


def test_an_argv_list_takes_values_as_they_are():
    run = TypeAdapter(CommandLine).validate_python(["echo", f"-{X}", 1, True])
    assert render_command(run, {"payload": {"x": AWKWARD}}) == (["echo", f"-{AWKWARD}", "1", "true"], {})


@pytest.mark.parametrize("run", ["", " ", [], None, {"x": None}, ["a", {"b": None}], "echo {{ paylod }}"])
def test_a_bad_command_is_one_mistake(run):
    with pytest.raises(ValidationError) as refusal:
        TypeAdapter(CommandLine).validate_python(run)
    assert refusal.value.error_count() == 1
