"""kinds.toml lists exactly the kinds of finding that the source can give."""

import ast
import importlib
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

import doit_cuda
from doit_cuda._judge import counter_rules, port_rules
from doit_cuda._model import kinds

PACKAGE = Path(doit_cuda.__file__).parent
#: The classes whose `kind` ends up in a finding. To read `.kind` of one of them gives no new kind.
CARRIERS = {"Finding", "Fault", "Access", "CounterRule", "PortRule", "_Error"}
SEVERITIES = ["note", "warn", "unknown", "fail"]


@cache
def parse_package():
    return {path: ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


def find_all(tree, node_type):
    return [node for node in ast.walk(tree) if isinstance(node, node_type)]


def name_called(call):
    return ast.unparse(call.func).rpartition(".")[2]


def find_argument(call, parameters, name):
    given = dict(zip(parameters, call.args, strict=False)) | {each.arg: each.value for each in call.keywords}
    return given.get(name)


@cache
def list_fields():
    """For each carrier, its fields with their defaults."""
    classes = (each for tree in parse_package().values() for each in find_all(tree, ast.ClassDef))
    fields = {
        each.name: {line.target.id: line.value for line in each.body if isinstance(line, ast.AnnAssign)}
        for each in classes
        if each.name in CARRIERS
    }
    assert all("kind" in fields[name] for name in CARRIERS)
    return fields


class Source:
    """One module. It follows an expression back to the strings that it can be, and fails where it cannot."""

    def __init__(self, path):
        self.path, self.tree = path, parse_package()[path]

    def evaluate(self, node):
        module = importlib.import_module(".".join(self.path.relative_to(PACKAGE.parent).with_suffix("").parts))
        return eval(ast.unparse(node), vars(module))

    def list_kinds(self):
        """Each kind, with its severity where the same call spells that out."""
        for each in find_all(self.tree, ast.ClassDef):
            if each.name in CARRIERS and (default := list_fields()[each.name]["kind"]):
                yield from ((kind, None) for kind in self.resolve(default) if kind)
        for call in find_all(self.tree, ast.Call):
            if name_called(call) in (*CARRIERS, "replace", "_replace"):
                yield from self.list_given(call, list_fields().get(name_called(call), ()))

    def list_given(self, call, parameters):
        kind, severity = (find_argument(call, parameters, name) for name in ("kind", "severity"))
        function = self.function_around(call)
        own_parameters = [each.arg for each in function.args.args if each.arg != "self"] if function else []
        if isinstance(kind, ast.Name) and kind.id in own_parameters:  # a helper that makes findings
            for caller in find_all(self.tree, ast.Call):
                if name_called(caller) == function.name:
                    yield from self.list_given(caller, own_parameters)
        elif kind:
            yield from (
                (each, severity.value if isinstance(severity, ast.Constant) else None) for each in self.resolve(kind)
            )

    def function_around(self, node):
        functions = find_all(self.tree, ast.FunctionDef)
        return next((each for each in functions if each.lineno <= node.lineno <= each.end_lineno), None)

    def resolve(self, node):
        match node:
            case ast.Constant(str(kind)):
                return [kind]
            case ast.JoinedStr([ast.FormattedValue(), ast.Constant(ending)]):
                return [kinds.ANY_METRIC + ending]
            case ast.IfExp(_, one, other):
                return self.resolve(one) + self.resolve(other)
            case ast.Attribute(_, "kind"):
                return []
            case ast.Subscript(table) | ast.Call(ast.Attribute(table, "get")):
                rows = self.evaluate(table).values()
                return [row if isinstance(row, str) else row[0] for row in rows]
            case ast.Call():
                function = self.evaluate(node.func)
                source = Source(Path(function.__code__.co_filename))
                [tree] = (each for each in find_all(source.tree, ast.FunctionDef) if each.name == function.__name__)
                return [kind for each in find_all(tree, ast.Return) for kind in source.resolve(each.value)]
            case ast.Name(name) if values := self.list_assigned(name, self.function_around(node)):
                return [kind for value in values for kind in self.resolve(value)]
            case ast.Name() | ast.Attribute():
                return [self.evaluate(node)]
        pytest.fail(f"{self.path}:{node.lineno}: cannot tell which kinds `{ast.unparse(node)}` gives")

    def list_assigned(self, name, function):
        assignments = find_all(function, ast.Assign) if function else []
        return [each.value for each in assignments if name in (one.id for one in find_all(each.targets[0], ast.Name))]


@cache
def find_kinds_in_source():
    return {found for path in parse_package() for found in Source(path).list_kinds()}


def list_entries():
    return [entry for group in kinds.read_groups() for entry in group["kind"]]


def test_every_kind_that_the_source_gives_is_listed_once():
    listed = Counter(entry["name"] for entry in list_entries())
    assert {kind: listed[kind] for kind, _ in find_kinds_in_source() if listed[kind] != 1} == {}


def test_every_listed_kind_is_given_by_the_source():
    assert {entry["name"] for entry in list_entries()} - {kind for kind, _ in find_kinds_in_source()} == set()


def test_a_severity_that_the_source_spells_out_is_listed():
    listed = {(entry["name"], severity) for entry in list_entries() for severity in entry["severities"]}
    given = {(kind, severity) for kind, severity in find_kinds_in_source() if severity}
    given |= {(rule.kind, rule.severity) for rule in (*counter_rules.RULES, *port_rules.RULES)}
    assert given - listed == set()


def test_each_entry_fits_a_row_of_a_table():
    for entry in list_entries():
        assert list(entry) == ["name", "severities", "cause", "action"]
        assert entry["severities"] == [each for each in SEVERITIES if each in entry["severities"]] != []
        for text in (entry["cause"], entry["action"]):
            assert text.endswith(".") and "|" not in text and len(text.split()) <= 35, entry["name"]
