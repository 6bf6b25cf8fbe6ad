"""Runs the manual's examples, page by page, in a folder of simulated files under the names that the manual uses.

Every `python` and `pycon` block is run. Every `netwhy` command is parsed, and is also run if it ends by itself and the
files that it reads are there. After a line `<!-- not run: the reason -->`, a block is only compiled or parsed.
Links must lead somewhere, and every option must be mentioned.
"""

import doctest
import re
import shlex
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import netwhy
from netwhy.cli import app
from netwhy.demo import cell_counters, drive_test

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run: .+ -->\n+)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)
RUN = {"columns", "diagnose", "check", "compare", "explain", "feedback", "rules"}  # the others serve, or take long
DRIVES = ["drive", "first-week", "second-week", "third-week", "next-week", "two-days", "before", "after"]


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    (folder / "netwhy-demo").mkdir()
    drive_test().write_csv(folder / "netwhy-demo/simulated-drive-test.csv")
    drive_test(1500).write_csv(folder / "drive.csv")
    for name in DRIVES[1:]:
        shutil.copy(folder / "drive.csv", folder / f"{name}.csv")
    simulated = cell_counters(30)
    simulated.counters.drop("fault").write_csv(folder / "counters.csv")
    simulated.sites.write_csv(folder / "sites.csv")
    simulated.changes.write_csv(folder / "changes.csv")
    netwhy.diagnose(folder / "first-week.csv").save(folder / "baseline")
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        (folder / "alerts.toml").write_text(f'[[webhook]]\nurl = "http://127.0.0.1:{server.server_port}"\n')
        yield folder
        server.shutdown()


def commands(block):
    """The words of each `netwhy` command, up to a comment, a pipe or a redirection."""
    for line in re.findall(r"(?:^|^\$ |&& )netwhy ([a-z].*)", block.replace("\\\n", " "), re.MULTILINE):
        words = shlex.split(line, comments=True)
        yield words[: next((place for place, word in enumerate(words) if word[:1] in "|>"), None)]


def parse(words):
    """The command's arguments by name. It raises if the command or an option does not exist."""
    command = app
    while words and isinstance(command, click.Group) and not words[0].startswith("-"):
        name, *words = words
        command = command.get_command(click.Context(command), name)
        assert command, f"no command {name}"
    return command.make_parser(command.context_class(command)).parse_args(list(words))[0]


def can_run(words):
    """Whether all that it reads is here: no address, no other machine's path, and no file that only the reader has."""
    given = {name: value for name, value in parse(words).items() if name != "out"}
    texts = [text for value in given.values() for text in (value if isinstance(value, list | tuple) else [value])]
    paths = [text for text in texts if isinstance(text, str) and re.fullmatch(r"\S*(/\S*|\.[a-z]\w*)|[A-Z]{4,}", text)]
    elsewhere = any("://" in word or word.startswith(("/", "~")) for word in words)
    return words[0] in RUN and not elsewhere and all(Path(path).exists() for path in paths)


def run_page(text):
    """How many examples were run."""
    names, count = {}, 0
    for opted_out, language, block in BLOCK.findall(text):
        if language == "python":
            code = compile(block, "the example", "exec")
            if not opted_out:
                exec(code, names)
                count += 1
        elif language == "pycon" and not opted_out:
            test = doctest.DocTestParser().get_doctest(block, names, "the example", None, 0)
            assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0
            count += 1
        elif language in ("", "sh", "console", "cron"):
            for words in commands(block):
                if can_run(words) and not opted_out:
                    done = CliRunner().invoke(app, words, catch_exceptions=False)
                    assert done.exit_code in ((0, 1) if words[0] == "check" else (0,)), f"{words}: {done.output}"
                    count += 1
    return count


@pytest.fixture
def folder(files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "here"))


@pytest.mark.parametrize("path", [path for path in PAGES if "```" in path.read_text("utf-8")], ids=lambda p: p.name)
def test_the_examples_work(path, folder):
    count = run_page(path.read_text("utf-8"))
    assert count or path.name not in ("README.md", "diagnose.md", "operations.md", "counters.md")


@pytest.mark.parametrize(
    "block",
    [
        "```python\nimport netwhy\nnetwhy.diagnose('drive.csv', 'no_such_kpi')\n```",
        "```pycon\n>>> 1 + 1\n3\n```",
        "```sh\nnetwhy diagnose drive.csv --kpi no_such_kpi\n```",
        "```sh\nnetwhy controller --no-such-option\n```",
        "```sh\nnetwhy no-such-command\n```",
    ],
)
def test_a_wrong_example_is_noticed(block, folder):
    with pytest.raises(Exception, match=r"(?i)no.such|assert"):
        run_page(block)


def anchors(path):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", path.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda p: p.name)
def test_the_links_lead_somewhere(path):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", path.read_text("utf-8"))):
        target = path.parent / file if file else path
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def options(command):
    """The spellings of each option of a command and of those under it."""
    yield from ({*one.opts, *one.secondary_opts} for one in command.params if isinstance(one, click.Option))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from options(command.get_command(context, name))


def test_every_option_is_mentioned():
    mentioned = set(re.findall(r"--[a-z-]+", " ".join(path.read_text("utf-8") for path in PAGES)))
    assert [spellings for spellings in options(app) if not spellings & mentioned] == []
