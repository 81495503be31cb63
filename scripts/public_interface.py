"""Writes the public interface of the headers into a folder, as a page of Markdown for each folder of headers.

Macros declare most ops and layers, and many classes get their members from a base in weft::detail. So the compiler
expands the macros, and this keeps the public declarations, each with its comment. A name with no comment is an error.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

INCLUDE = Path(__file__).resolve().parent.parent / "include"

# Internal types that stand in public declarations, as a user may think of them. Any other is `unspecified`.
PLAIN_TYPES = {
    "Integer": "Index",
    "NameList": "std::vector<std::string>",
    "Share": "double",
    "Statistic": "double",
    "Word": "std::string",
}
PLAIN_TEMPLATES = {"Several": "std::vector", "highest": "highest", "lowest": "lowest"}

# Aliases of internal classes, which are shown with the members of those.
ALIASED_CLASSES = {"Built": "Module"}

TOKEN = re.compile(
    r"""^\#[^\n]*|//[^\n]*|/\*.*?\*/|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\])*"|\d[\w.']*|'(?:\\.|[^'\\])*'"""
    r"|\w+|::|->|&&|\|\||\.\.\.|\S",
    re.MULTILINE | re.DOTALL,
)


@dataclass
class Token:
    """A word, a sign or a comment, or a bracket with all that it holds."""

    text: str
    header: str
    line: int
    spaced: bool
    inside: list[Token] = field(default_factory=list)


@dataclass
class Declaration:
    head: list[Token]
    comment: list[str]
    body: list[Token] | None = None
    scope: str = ""


CLOSERS = {"(": ")", "[": "]", "{": "}"}


def preprocess() -> str:
    """Empty files stand in for other libraries' headers, so none need be installed."""
    with tempfile.TemporaryDirectory() as stubs:
        for header in INCLUDE.rglob("*.hpp"):
            for name in re.findall(r"#include <(.+?)>", header.read_text()):
                Path(stubs, name).parent.mkdir(parents=True, exist_ok=True)
                Path(stubs, name).touch()
        flags = ["-std=c++20", "-E", "-C", "-dD", "-nostdinc"]
        flags += ["-DWEFT_PRECOMPILED", "-DWEFT_HAS_ONNX", "-DWEFT_HAS_CUDA", "-DWEFT_HAS_DISTRIBUTED"]
        flags += ["-DDLPACK_MAJOR_VERSION=1", "-x", "c++"]
        source = "".join(f'#include "weft/{name}.hpp"\n' for name in ("interop/dlpack", "interop/eigen", "weft"))
        command = [os.environ.get("CXX", "c++"), *flags, f"-I{INCLUDE}", f"-I{stubs}", "-"]
        return subprocess.run(command, input=source, check=True, stdout=subprocess.PIPE, text=True).stdout


def tokenize(text: str) -> list[Token]:
    levels: list[list[Token]] = [[]]
    header, line, end = "", 0, 0
    for match in TOKEN.finditer(text):
        word = match[0]
        line += text.count("\n", end, match.start())
        token = Token(word, header, line, match.start() > end)
        end = match.end()
        if marker := re.match(r'# (\d+) "(.*)"', word):
            header, line = marker[2].removeprefix(f"{INCLUDE}/"), int(marker[1]) - 1
        elif word in CLOSERS.values():
            levels.pop()
        elif word.startswith(("///", "#define")) or not word.startswith(("//", "/*", "#")):
            levels[-1].append(token)
            if word in CLOSERS:
                levels.append(token.inside)
    return levels[0]


def words(tokens: list[Token]) -> list[str]:
    return [token.text for token in tokens]


def renamed(tokens: list[Token], old: str, new: str) -> list[Token]:
    return [
        replace(each, text=new if each.text == old else each.text, inside=renamed(each.inside, old, new))
        for each in tokens
    ]


def after_angles(tokens: list[Token], at: int) -> int:
    """The place after any template arguments that start at `at`."""
    depth = 0
    while at < len(tokens) and (depth > 0 or tokens[at].text == "<"):
        depth += {"<": 1, ">": -1}.get(tokens[at].text, 0)
        at += 1
    return at


def after_name(tokens: list[Token], at: int) -> int:
    """The place after a qualified name, with its template arguments, or after a bracket."""
    at = after_angles(tokens, at + 1)
    while at < len(tokens) and tokens[at].text == "::":
        at = after_angles(tokens, at + 2)
    return at


def bare(head: list[Token]) -> list[Token]:
    """A declaration without its attributes and constraints, and without a constructor's initializers."""
    kept: list[Token] = []
    at = 0
    while at < len(head):
        token = head[at]
        if token.text == "requires":
            at = after_name(head, at + 1)
            while at < len(head) and head[at].text in ("&&", "||"):
                at = after_name(head, at + 1)
        elif token.text == "__attribute__":
            at += 2
        elif token.text == ":" and kept[-1].text in ("(", "noexcept"):
            break
        else:
            if token.text != "inline" and words(token.inside[:1] if token.text == "[" else []) != ["["]:
                kept.append(token)
            at += 1
    return kept


def after_template(head: list[Token]) -> list[Token]:
    return head[after_angles(head, 1) :] if words(head[:2]) == ["template", "<"] else head


def is_class(head: list[Token]) -> bool:
    return words(after_template(head)[:1]) in (["class"], ["struct"])


def name_of(head: list[Token]) -> str:
    rest = after_template(head)
    if rest[0].text in ("class", "struct", "enum"):
        return rest[2 if rest[0].text == "enum" else 1].text
    at = 0
    while at < len(rest) and rest[at].text not in ("(", "=", "{", ",", "operator"):
        at = after_angles(rest, at + 1)
    if at < len(rest) and rest[at].text == "operator":
        return "operator" + rest[at + 1].text
    start = at - 1
    while start > 0 and rest[start - 1].text == "::":
        start -= 2
    return "".join(words(rest[max(start, 0) : at]))


def opens_body(head: list[Token]) -> bool:
    """Whether a brace after `head` is the body of a namespace, a class or a function, and not a value."""
    if "namespace" in words(head[:2]) or is_class(bare(head)):
        return True
    has_initializers = ":" in words(head)
    rest = words(after_template(head))
    is_function = "operator" in rest or ("(" in rest and "=" not in rest[: rest.index("(")])
    return is_function and (not has_initializers or head[-1].text in ("(", "{", "..."))


def declarations(tokens: list[Token], visible: bool = True) -> list[Declaration]:
    """Those of one scope, but for a class's private and protected ones."""
    found: list[Declaration] = []
    head: list[Token] = []
    comment: list[str] = []
    for token in tokens:
        if token.text.startswith("///<"):
            if visible:
                found[-1].comment = [token.text[4:]]
        elif token.text.startswith("///"):
            comment.append(token.text[3:])
        elif token.text == ":" and words(head) in (["public"], ["protected"], ["private"]):
            visible, head = head[0].text == "public", []
        elif token.text.startswith("#define"):
            if comment:
                found.append(Declaration([token], comment))
            comment = []
        elif token.text == ";" or (token.text == "{" and opens_body(head)):
            if head and visible:
                found.append(Declaration(bare(head), comment, token.inside if token.text == "{" else None))
            head, comment = [], []
        else:
            head.append(token)
    return found


class Interface:
    def __init__(self, tokens: list[Token]) -> None:
        self.internal: list[Token] = []
        self.public: list[Declaration] = []
        for outer in declarations(tokens):
            path = words(outer.head[1::2])
            if outer.head[0].text.startswith("#define"):
                self.public.append(outer)
            elif outer.body is not None and path[0] == "weft":
                for version in declarations(outer.body):
                    self.add(path, version.body or [])
        names = words(self.internal)
        self.concepts = {names[at + 1] for at, name in enumerate(names) if name == "concept"}

    def add(self, path: list[str], body: list[Token]) -> None:
        if "detail" in path:
            self.internal += body
        else:
            self.public += [replace(each, scope="::".join(path)) for each in declarations(body) if self.shows(each)]

    def shows(self, declaration: Declaration) -> bool:
        head = declaration.head
        if head[0].text.startswith("#define"):
            return True
        start = words(after_template(head)[:2])
        if start[0] in ("static_assert", "extern", "template", "~") or start in (
            ["friend", "struct"],
            ["friend", "class"],
        ):
            return False
        name = name_of(head)
        is_guide = "->" in words(head) and name[0].isupper()
        is_promise = is_class(head) and declaration.body is None
        return not (is_guide or is_promise or "::" in name or name.startswith(("weft_", "Weft")))

    def spell(self, tokens: list[Token]) -> str:
        text, at = "", 0
        while at < len(tokens):
            token = tokens[at]
            text += " " if token.spaced and at > 0 else ""
            if words(tokens[at : at + 2]) == ["detail", "::"]:
                last = at
                while words(tokens[last + 1 : last + 2]) == ["::"]:
                    last += 2
                name = tokens[last].text
                if name in self.concepts or name in PLAIN_TEMPLATES:
                    text, at = text + PLAIN_TEMPLATES.get(name, name), last + 1
                else:
                    text, at = text + PLAIN_TYPES.get(name, "unspecified"), after_name(tokens, at)
                continue
            if token.text.startswith("///"):
                text += token.text + "\n"
            else:
                text += token.text + self.spell(token.inside) + CLOSERS.get(token.text, "")
            at += 1
        text = text.removeprefix("template <class = void> ")  # which only spares the compiler work
        return text.replace("typename unspecified", "unspecified").replace(" = unspecified", "")

    def inherited(self, base: str, heir: str) -> list[Declaration]:
        """The members of a class in weft::detail, as those of a public one."""
        names = words(self.internal)
        starts = [at for at, name in enumerate(names) if name == base and names[at - 1] in ("class", "struct")]
        if not starts:
            return []
        start = starts[0]
        body = self.internal[names.index("{", start)].inside
        members = declarations(body, names[start - 1] == "struct")
        return [replace(member, head=renamed(member.head, base, heir)) for member in members]

    def definition(self, declaration: Declaration) -> str:
        head, name = declaration.head, name_of(declaration.head)
        if "using" in words(head) and name in ALIASED_CLASSES:
            start = self.spell(head[: words(head).index("using")]) + f" class {name}"
            return self.class_definition(start, self.inherited(ALIASED_CLASSES[name], name))
        if declaration.body is None or not is_class(head):
            return self.spell(head) + ";"
        members = declarations(declaration.body, after_template(head)[0].text == "struct")
        if base := re.search(r": (?:public )?detail :: (?:\w+ :: )*(\w+)", " ".join(words(head))):
            takes_constructors = any(words(member.head[-2:]) == ["::", base[1]] for member in members)
            members += [
                each for each in self.inherited(base[1], name) if takes_constructors or name_of(each.head) != name
            ]
            head = head[: words(head).index(":")]
        text = self.class_definition(self.spell(head), members)
        return text.replace("typename Formula::Options", f"{name}Options").replace(
            "typename Rule::Result", "unspecified"
        )

    def class_definition(self, start: str, members: list[Declaration]) -> str:
        lines = []
        for member in filter(self.shows, members):
            text = self.definition(member)
            is_internal = not member.comment and re.search(r"IsDescription|\((const )?unspecified&?( \w+)? ?\);", text)
            lines += [] if is_internal else [commented(member.comment, text)]
        inside = textwrap.indent("\n".join(dict.fromkeys(lines)), "  ")
        return f"{start} {{\n{inside}\n}};" if inside else start + " {};"


def commented(comment: list[str], text: str) -> str:
    if len(comment) == 1 and "\n" not in text and len(text + comment[0]) < 110:
        return f"{text}  //{comment[0]}"
    return "".join(f"//{line}\n" for line in comment) + text


def share_comments(entries: list[Declaration]) -> None:
    """A comment covers the overloads that follow it, and the lines of a list."""
    by_name: dict[tuple[str, str], list[str]] = {}
    for before, entry in zip([None, *entries], entries, strict=False):
        if entry.head[0].text.startswith("#define"):
            continue
        key, first = (entry.scope, name_of(entry.head)), entry.head[0]
        if before and before.head[-1].header == first.header and first.line - before.head[-1].line <= 1:
            entry.comment = entry.comment or before.comment
        entry.comment = by_name[key] = entry.comment or by_name.get(key, [])


def prose(comment: list[str]) -> str:
    """A comment as Markdown. Outside code, a `<` or a `*` would be taken for markup."""
    lines = [line.removeprefix(" ") for line in comment]
    escaped = [
        line if line.startswith("    ") else re.sub(r"(`[^`]*`)|([<*])", lambda m: m[1] or "\\" + m[2], line)
        for line in lines
    ]
    return "\n".join(escaped)


def sections(interface: Interface, header: str) -> Iterator[str]:
    """Neighbours that share a comment share a section."""
    own = [entry for entry in interface.public if entry.head[0].header == header]
    for comment, group in groupby(own, lambda entry: entry.comment):
        names, texts = [], []
        for entry in group:
            macro = re.match(r"#define (\w+)(\(.*?\))?", entry.head[0].text)
            name = macro[1] if macro else f"{entry.scope}::{name_of(entry.head)}".removeprefix("weft::")
            if not comment and not name.endswith("Options"):
                sys.exit(f"include/{header}:{entry.head[0].line}: error: {name} has no /// comment")
            names.append(f"`{name}`")
            texts.append(macro[0] if macro else interface.definition(entry))
        parts = ["### " + ", ".join(dict.fromkeys(names)), prose(comment)]
        yield "\n\n".join(filter(None, [*parts, "\n".join(["```cpp", *dict.fromkeys(texts), "```"])]))


def pages(interface: Interface) -> Iterator[tuple[str, str]]:
    share_comments(interface.public)
    headers = sorted({entry.head[0].header for entry in interface.public})
    for folder, group in groupby(headers, lambda header: header.split("/")[1]):
        parts = [f"# Reference: {folder}", "[How to read it](README.md)."]
        for header in group:
            about = re.match(r"(//.*\n)*", (INCLUDE / header).read_text())
            lines = [re.sub(r"^   (?=.)", "     ", line[2:]) for line in (about[0] if about else "").splitlines()]
            parts += [f"## {header.removeprefix('weft/')}", prose(lines), *sections(interface, header)]
        yield folder, "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    for name, page in pages(Interface(tokenize(preprocess()))):
        Path(sys.argv[1], f"{name}.md").write_text(page, encoding="utf-8")
