"""Classes, aspects and trees in words, and a tree as indented text and as Graphviz DOT."""

import textwrap
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from msgspec import Struct, structs

from netwhy.causes.terms import exact, moment
from netwhy.render.text import count, figure, percent, printable
from netwhy.ttrees.model import Aspect, Classes, FeatureKind, Node, Split, Tree, TreesModel

Step = tuple[Split, bool]  # a question, and whether the rows passed it
MOST_TERMS = 8  # nobody reads a longer list of alternatives, so such a rule points to the tree
LABEL_WIDTH = 32


class Branch(Struct, frozen=True, kw_only=True):
    """A node, with the condition that leads into it."""

    condition: str
    verdict: str
    rows: int
    counts: tuple[int, ...]
    branches: tuple["Branch", ...]


class TreeView(Struct, frozen=True, kw_only=True):
    """A tree that is ready to be drawn."""

    title: str
    summary: str
    classes: list[str]
    root: Branch
    legend: list[str] = []
    sentences: list[str] = []  # on each class


def knowledge_view(model: TreesModel) -> TreeView:
    return _view("Knowledge tree", model.knowledge_tree, class_names(model.classes), "row", [])


def aspect_view(model: TreesModel, tree: Tree) -> TreeView:
    legend = [f"Trouble in {a.name} ({percent(a.share)} of the anomalies): {aspect_text(a)}" for a in model.aspects]
    view = _view("Aspect tree", tree, [pattern_text(model, p) for p in model.patterns], "anomalous row", legend)
    return structs.replace(view, sentences=[pattern_sentence(model, pattern) for pattern in model.patterns])


def class_names(classes: Classes) -> list[str]:
    """From the worst to the best."""
    kpi = classes.kpis[0]
    name, sign = ("mean rank", 1) if classes.ranks else (kpi.name, kpi.sign)
    if not classes.edges:
        return [f"any {name}"]
    values = [sign * edge for edge in classes.edges]
    edges = [figure(value) for value in values]
    if len(set(edges)) < len(edges):
        edges = [f"{value:.9g}" for value in values]
    worse, better = ("below", "above")[::sign]
    middle = [f"{name} {' to '.join(ends[::sign])}" for ends in pairwise(edges)]
    return [f"{name} {worse} {edges[0]}", *middle, f"{name} {better} {edges[-1]}"]


def aspect_text(aspect: Aspect) -> str:
    """What trouble looks like: "rtt_ms 212 (against 48), site = S07 in 97% (against 3%)"."""
    parts = []
    for feature, trouble, fine in zip(aspect.features, aspect.in_trouble, aspect.fine, strict=True):
        if feature.kind == "time":
            parts.append(f"{'later' if trouble > fine else 'earlier'} {feature.name}")
        elif feature.kind == "category":
            parts.append(f"{feature.name} in {percent(trouble)} (against {percent(fine)})")
        else:
            parts.append(f"{feature.name} {figure(trouble)} (against {figure(fine)})")
    return ", ".join(parts)


def pattern_text(model: TreesModel, pattern: str) -> str:
    names = [aspect.name for aspect in model.troubled(pattern)]
    if not names:
        return "no aspect in trouble"
    return f"trouble in {', '.join(names[:-1])} and {names[-1]}" if names[1:] else f"trouble in {names[0]}"


def pattern_sentence(model: TreesModel, pattern: str) -> str:
    """What a class's rows are like: "These rows have high rtt_ms (about 212) and mostly site = S07." """
    traits: dict[str, str] = {}
    for aspect in model.troubled(pattern):
        for feature, trouble, fine in zip(aspect.features, aspect.in_trouble, aspect.fine, strict=True):
            fewer, more = "seldom" if trouble < 0.2 else "less often", "mostly" if trouble > 0.5 else "often"
            words = {
                "time": (f"early {feature.name}", f"late {feature.name}"),
                "category": (f"{fewer} {feature.name}", f"{more} {feature.name}"),
                "number": tuple(f"{side} {feature.name} (about {figure(trouble)})" for side in ("low", "high")),
            }
            traits.setdefault(feature.name, words[feature.kind][trouble > fine])
    if not traits:
        return "These rows are worse than their class, though no aspect shows why."
    *first, last = traits.values()
    return f"These rows have {', '.join(first)}{' and ' * bool(first)}{last}."


def class_rule(model: TreesModel, tree: Tree, label: int, with_gaps: Collection[str]) -> str:
    """Which anomalies fall in a class of the aspect tree. `with_gaps` are the columns that some of them lack."""
    trouble = pattern_text(model, model.patterns[label])
    steps = list(_paths(tree.root, label, ()))
    paths = [conditions(path, with_gaps) for path in steps]
    if paths == [""]:
        return f"{trouble}: all anomalies"
    if len(paths) > 1 and sum(map(len, steps)) > MOST_TERMS:
        return f"{trouble}: anomalies in {len(paths)} branches of the aspect tree"
    return f"{trouble}: anomalies with " + (" or ".join(f"({path})" for path in paths) if paths[1:] else paths[0])


def conditions(path: Sequence[Step], with_gaps: Collection[str]) -> str:
    """The steps of a path, with one term for each column."""
    terms = []
    for column in dict.fromkeys(split.column for split, _ in path):
        steps = [(split, passed) for split, passed in path if split.column == column]
        term = _term(column, steps)
        gaps_follow = all(split.gaps_pass == passed for split, passed in steps)
        if gaps_follow and column in with_gaps and term != f"no {column}":
            term = f"({term} or missing)" if len(path) > len(steps) else f"{term} or missing"
        terms.append(term)
    return " and ".join(terms)


def _term(column: str, steps: Sequence[Step]) -> str:
    kind = steps[0][0].kind
    asked_if_known = [passed for split, passed in steps if split.at_most is None and split.equals is None]
    if not all(asked_if_known):
        return f"no {column}"
    values = {split.equals: passed for split, passed in steps if split.equals is not None}
    for value in filter(values.get, values):
        return f"{column} = {value}"
    if values:
        return f"{column} not in ({', '.join(values)})" if len(values) > 1 else f"{column} != {next(iter(values))}"
    low = max((split.at_most for split, passed in steps if split.at_most is not None and not passed), default=None)
    high = min((split.at_most for split, passed in steps if split.at_most is not None and passed), default=None)
    if high is None:
        return f"any {column}" if low is None else f"{column} > {_value(low, kind)}"
    return (
        f"{column} <= {_value(high, kind)}"
        if low is None
        else f"{_value(low, kind)} < {column} <= {_value(high, kind)}"
    )


def _value(value: float, kind: FeatureKind) -> str:
    return moment(datetime(1970, 1, 1) + timedelta(seconds=value)) if kind == "time" else exact(value)


def _paths(node: Node, label: int, path: tuple[Step, ...]) -> Iterator[tuple[Step, ...]]:
    """To the largest subtrees whose leaves all give this class."""
    if all(leaf.verdict == label for leaf in node.leaves()):
        yield path
    elif node.split:
        for branch, passed in zip(node.branches, (True, False), strict=True):
            yield from _paths(branch, label, (*path, (node.split, passed)))


def _view(title: str, tree: Tree, classes: list[str], noun: str, legend: list[str]) -> TreeView:
    def branch(node: Node, condition: str) -> Branch:
        below = []
        if split := node.split:
            gaps = [split.column] * split.gaps_seen
            below = [branch(b, conditions([(split, b is node.branches[0])], gaps)) for b in node.branches]
        verdict = classes[node.verdict]
        return Branch(condition=condition, verdict=verdict, rows=node.rows, counts=node.counts, branches=tuple(below))

    leaves = len(tree.root.leaves())
    summary = (
        f"{leaves} {'leaf' if leaves == 1 else 'leaves'} from {count(tree.root.rows, noun)}; right on "
        f"{percent(tree.accuracy)} of them, and on {percent(tree.held_out_accuracy)} in cross-validation."
    )
    return TreeView(title=title, summary=summary, classes=classes, root=branch(tree.root, "all rows"), legend=legend)


def as_text(view: TreeView) -> str:
    lines = [f"{view.title}: {view.summary}", *view.legend, "", *_lines(view.root, "", "")]
    return "".join(f"{printable(line)}\n" for line in lines)


def as_dot(view: TreeView) -> str:
    """Draw it with `dot -Tsvg`."""
    lines = [
        "digraph tree {",
        f"  label={_quoted([f'{view.title}: {view.summary}', *view.legend])}",
        '  labelloc=t; rankdir=LR; fontname="sans-serif"',
        '  node [shape=box, style=rounded, fontname="sans-serif"]',
        *(f"  {statement}" for statement in _statements(view.root, "n")),
        "}",
    ]
    return "\n".join(lines) + "\n"


def _size(node: Branch) -> str:
    rows = count(node.rows, "row")
    return rows if node.branches else f"{rows}, {percent(max(node.counts) / node.rows)} right"


def _lines(node: Branch, first: str, later: str) -> Iterator[str]:
    verdict = "" if node.branches else f" → {node.verdict}"
    yield f"{first}{node.condition}{verdict}  ({_size(node)})"
    for branch, (fork, stem) in zip(node.branches, [("├─ ", "│  "), ("└─ ", "   ")], strict=False):
        yield from _lines(branch, later + fork, later + stem)


def _statements(node: Branch, name: str) -> Iterator[str]:
    if node.branches:
        yield f"{name} [label={_quoted([node.condition, _size(node)])}]"
    else:
        label = _quoted([node.condition, *textwrap.wrap(f"→ {node.verdict}", LABEL_WIDTH), _size(node)])
        yield f'{name} [label={label}, style="rounded,filled", fillcolor="#e8f0fa"]'
    for side, branch in enumerate(node.branches):
        yield f"{name} -> {name}{side}"
        yield from _statements(branch, f"{name}{side}")


def _quoted(lines: list[str]) -> str:
    """Graphviz reads backslashes and HTML entities inside a label, so both are escaped."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines) + '"'
