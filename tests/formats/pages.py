"""Records jobs for `export --to html`, and reads its pages."""

import html.parser
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from formats.written_logs import dump, entry, write_dumps
from support import jobs, rounds

SOURCE = Path(__file__).with_name("page_job.c")
# It fits a communicator's name and a file's.
AWKWARD = "<img src=x onerror=a()>&lt;\"'<!--%s{0}行שלום\x1b\u202e"
AWKWARD_AS_SHOWN = AWKWARD.replace("\x1b", "\\x1b").replace("\u202e", "\\xe2\\x80\\xae")
TAGS = "html|head|meta|title|style|body|header|main|section|div|p|h[1-4]|b|span|small|code|pre|mark|details|summary"
TAGS += "|table|thead|tbody|tr|th|td|dl|dt|dd|ul|li"
ATTRIBUTES = {"lang", "charset", "http-equiv", "name", "content", "class", "id", "open", "colspan", "style"}


@dataclass
class Element:
    tag: str
    attributes: dict = field(default_factory=dict)
    children: list = field(default_factory=list)

    @property
    def text(self):
        return "".join(child if isinstance(child, str) else child.text for child in self.children)

    def all(self, selector):
        """What lies within, by a selector such as `table.source tr.here`."""
        first, _, rest = selector.partition(" ")
        tag, *classes = first.split(".")
        found = []
        for child in self.children:
            if isinstance(child, str):
                continue
            if tag in ("", child.tag) and set(classes) <= set(child.attributes.get("class", "").split()):
                found += child.all(rest) if rest else [child]
            else:
                found += child.all(selector)
        return found

    def texts(self, selector):
        return [element.text for element in self.all(selector)]


class StrictParser(html.parser.HTMLParser):
    """Fails on anything that could run or load something, and on tags that do not nest."""

    def __init__(self):
        super().__init__()
        self.open = [Element("")]

    def handle_starttag(self, tag, attrs):
        assert re.fullmatch(TAGS, tag) and dict(attrs).keys() <= ATTRIBUTES, (tag, attrs)
        element = Element(tag, dict(attrs))
        self.open[-1].children.append(element)
        if tag != "meta":
            self.open.append(element)

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag

    def handle_data(self, data):
        self.open[-1].children.append(data)

    def handle_comment(self, data):
        raise AssertionError(f"a comment hides {data}")


def write_page(path, output, *flags, **options):
    jobs.output_of(jobs.LOCKSTEP, "export", path, "--to", "html", "-o", output, *flags, **options)
    assert output.stat().st_size < 1_000_000
    return output


def read_page(path):
    parser = StrictParser()
    parser.feed(path.read_bytes().decode())
    parser.close()
    (page,) = parser.open
    (style,) = page.texts("style")
    assert "url(" not in style and "@import" not in style
    return page


def record(folder, ending, *words, name="page_job", edit=lambda text: text):
    """The trace of a copy of the job, whose source stays in the folder."""
    source, program, trace = folder / f"{name}.c", folder / name, folder / f"{name}.db"
    source.write_bytes(edit(SOURCE.read_bytes()))
    mpi = jobs.MPIS[0]
    subprocess.run([mpi.cc, "-g", source, rounds.INCLUDE, "-o", program], check=True)
    # A third rank might not have come when the deadlock of the first two is ended.
    ranks, flags = (2, ["--hang-after", "1", "--on-hang", "kill"]) if ending == "hang" else (3, [])
    result = mpi.record(trace, ranks, program, ending, *words, flags=flags)
    assert trace.exists(), result.stderr
    return trace


def dumps_with_faults(folder, faults, text, ranks=4):
    """Each call is at a line of its own, and rank 1's has the wrong shape. The text is in every name."""

    def call(rank, seq):
        frames = [{"name": f"{text}{depth}", "filename": f"/{text}.py", "line": seq + depth} for depth in range(6)]
        shape = (7 if rank == 1 else 100, *[1] * 30)
        return entry(seq, shape=shape, group=("1", text), frames=frames)

    members = {"1": list(range(ranks))}
    return write_dumps(folder, [dump([call(rank, seq + 1) for seq in range(faults)], members) for rank in range(ranks)])
