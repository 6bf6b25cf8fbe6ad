"""Columns and row filters written as expressions over other columns.

polars' SQL engine parses and evaluates them. This module only prepares the text: it quotes column names, which
engineers type as their tools spell them (`RRC.ConnEstabAtt`, `SINR (dB)`), and makes a division by zero a gap.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from itertools import accumulate, pairwise
from typing import NamedTuple

import polars as pl
from msgspec.structs import replace

from netwhy.errors import NetwhyError
from netwhy.tables.names import is_safe, no_such_column, quoted
from netwhy.tables.table import Formula, Table

MAX_LENGTH = 100_000
# polars' time to parse grows with the cube of the operators, and doubles with each level of divisions.
MAX_OPERATORS = 200
MAX_DEPTH = 12

_KEYWORD = re.compile(
    "and|or|not|in|is|null|true|false|i?like|between|case|when|then|else|end|as|from|int|integer|float|double|text",
    re.IGNORECASE,
)
_TOKEN = re.compile(
    r"""(?P<text>'(?:[^']|'')*')|(?P<quoted>"(?:[^"]|"")*"|`[^`]*`)|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"""
    r"|(?P<word>[^\W\d][\w.]*)|(?P<sign><=|>=|<>|!=|==|//|\|\||::|\S)"
)
_BRACKETS = {"(": 1, ")": -1}
_BEFORE_A_VALUE = frozenset({"=", "==", "!=", "<>", "like", "ilike", "(", ","})


class _Token(NamedTuple):
    sql: str
    column: str | None = None


def expression(text: str, columns: pl.Schema) -> pl.Expr:
    """The row-wise expression that `text` states over a frame with these `columns`.

    >>> counters = pl.DataFrame({"RRC.Succ": [1, 0], "RRC.Att": [2, 0]})
    >>> counters.select(expression("100 * RRC.Succ / RRC.Att", counters.schema)).to_series().to_list()
    [50.0, None]
    """
    tokens = [_widened(token, columns) for token in _with_times(_tokenize(text, columns), columns)]
    for start, end in reversed(list(_denominators(tokens))):
        tokens[start] = _Token(f"NULLIF({tokens[start].sql}")
        tokens[end - 1] = _Token(f"{tokens[end - 1].sql}, 0)")
    try:
        parsed = pl.sql_expr(_sql(tokens))
        row_wise = parsed.meta.is_row_separable(schema=columns) and parsed.meta.is_length_preserving(schema=columns)
    except pl.exceptions.PolarsError as error:
        raise _refusal(text, error) from error
    if not parsed.meta.eq(parsed.meta.undo_aliases()) or parsed.meta.has_multiple_outputs():
        raise NetwhyError(f"Cannot evaluate `{text}`: an operator or an operand is missing.")
    if not parsed.meta.root_names():
        raise NetwhyError(f"`{text}` uses no column. Name one, as in `succ / att` or `cell = 42`.")
    if not row_wise:
        raise NetwhyError(f"`{text}` looks at several rows at once. A formula may use the values of one row only.")
    return parsed


def add_formulas(table: Table, formulas: Mapping[str, str]) -> Table:
    """`table` with a column for each formula. A formula may use those before it."""
    for name, text in formulas.items():
        if name in table.frame.columns or not is_safe(name):
            raise NetwhyError(f"The name {name!r} is taken. Give the formula `{text}` another.")
        values = _evaluate(text, table.frame).alias(name)
        formula = _describe(text, table)
        table = replace(table, frame=table.frame.with_columns(values), formulas={**table.formulas, name: formula})
    return table


def inputs_of(text: str, columns: Collection[str]) -> tuple[list[str], set[str]]:
    """The columns that a formula names, in order, and those of them that stand in a denominator."""
    tokens = _tokenize(text, columns)
    below = {token.column for start, end in _denominators(tokens) for token in tokens[start:end] if token.column}
    return list(dict.fromkeys(token.column for token in tokens if token.column)), below


def keep_where(table: Table, condition: str, shown_as: str | None = None) -> Table:
    """`table` with the rows that do not meet `condition` marked as skipped."""
    kept = _evaluate(condition, table.frame)
    if kept.dtype != pl.Boolean:
        raise NetwhyError(f"`{condition}` is no condition. Compare it with something, as in `{condition} > 0`.")
    return table.skipping(~kept.fill_null(False), f"not where {shown_as or condition}")


def _evaluate(text: str, frame: pl.DataFrame) -> pl.Series:
    try:
        values = frame.select(expression(text, frame.schema)).to_series()
    except pl.exceptions.PolarsError as error:
        raise _refusal(text, error) from error
    if values.dtype.is_float() or values.dtype.is_decimal():
        values = values.cast(pl.Float64)
        return values.set(~values.is_finite(), None)
    if values.dtype.is_integer() or values.dtype in (pl.Boolean, pl.String):
        return values
    if values.dtype == pl.Duration:
        return values.dt.total_microseconds() / 1e6
    if values.dtype in (pl.Date, pl.Datetime):
        return values.cast(pl.Datetime("us"))
    raise NetwhyError(f"`{text}` gives {values.dtype}. A formula must give a number, a text, a time, or true or false.")


def _refusal(text: str, error: Exception) -> NetwhyError:
    cause = str(error).splitlines()[0].rstrip(".")
    return NetwhyError(f"Cannot evaluate `{text}`: {cause}. Formulas are SQL expressions, with text in single quotes.")


def _describe(text: str, table: Table) -> Formula:
    """A formula's inputs, through earlier formulas too. Of several denominators the smallest says how sure it is.

    Where a ratio stands in `coalesce`, its denominator may be nothing, and the largest says it.
    """
    tokens = _tokenize(text, table.frame.columns)
    direct = [token.column for token in tokens if token.column]
    earlier = [table.formulas[name] for name in direct if name in table.formulas]
    inputs = direct + [name for formula in earlier for name in formula.inputs]
    below = [tokens[start:end] for start, end in _denominators(tokens)]
    trials = [_sql(part) for part in below if any(token.column for token in part)]
    trials = list(dict.fromkeys(trials + [formula.trials for formula in earlier if formula.trials]))
    pick = "GREATEST" if _has_optional_ratio(tokens) else "LEAST"
    sure = f"{pick}({', '.join(trials)})" if len(trials) > 1 else next(iter(trials), None)
    return Formula(text, tuple(dict.fromkeys(inputs)), sure)


def _has_optional_ratio(tokens: list[_Token]) -> bool:
    calls: list[str] = []  # what stands before each open bracket
    for before, token in pairwise([_Token(""), *tokens]):
        if token.sql == "/" and "coalesce" in calls:
            return True
        calls = [*calls, before.sql.lower()] if token.sql == "(" else calls[:-1] if token.sql == ")" else calls
    return False


def _sql(tokens: list[_Token]) -> str:
    return " ".join(token.sql for token in tokens)


def _column(name: str) -> _Token:
    return _Token(quoted(name), name)


def _widened(token: _Token, schema: pl.Schema) -> _Token:
    """A narrow or unsigned integer column as 64 bits, so that `a - b` and `a * 100` cannot wrap."""
    if token.column and schema[token.column].is_integer() and schema[token.column] != pl.Int64:
        return _Token(f"CAST({token.sql} AS BIGINT)", token.column)
    return token


def _with_times(tokens: list[_Token], schema: pl.Schema) -> Iterator[_Token]:
    """Texts that follow a time column, as in `time >= '2026-03-02 08:00'`, as times."""
    is_about_time = False
    for token in tokens:
        if token.column:
            is_about_time = schema[token.column] == pl.Datetime
        elif is_about_time and re.match(r"'\d{4}-", token.sql):
            try:
                moment = datetime.fromisoformat(token.sql[1:-1]).replace(tzinfo=None)
            except ValueError as error:
                raise NetwhyError(f"{token.sql} is no time. Write it as '2026-03-02' or '2026-03-02 08:00'.") from error
            token = _Token(f"CAST('{moment.isoformat()}' AS TIMESTAMP)")
        yield token


def _tokenize(text: str, columns: Collection[str]) -> list[_Token]:
    """Split `text`, taking at each place the longest column name that stands there."""
    present = sorted((name for name in columns if name in text and re.search(r"[^\W\d]", name)), key=len, reverse=True)
    names = re.compile("|".join(rf"{re.escape(name)}(?![\w.]|\s*\()" for name in present) or "(?!)")
    tokens: list[_Token] = []
    place = 0
    while found := _TOKEN.search(text, place):
        name = names.match(text, found.start())
        if name and name.end() >= found.end() and not _is_keyword(name[0], tokens):
            tokens.append(_column(name[0]))
            place = name.end()
        else:
            tokens.append(_other_token(found, tokens, columns))
            place = found.end()
    _check_size(text, tokens)
    return tokens


def _check_size(text: str, tokens: list[_Token]) -> None:
    depth = max(accumulate(_BRACKETS.get(token.sql, 0) for token in tokens), default=0)
    operators = sum(re.fullmatch(r"[^\w,()]{1,2}|[a-zA-Z]+", token.sql) is not None for token in tokens)
    if len(text) > MAX_LENGTH or depth > MAX_DEPTH or operators > MAX_OPERATORS:
        raise NetwhyError(
            f"A formula may have {MAX_LENGTH:,} characters, {MAX_OPERATORS} operators and {MAX_DEPTH} levels of "
            f"brackets. Split `{text[:40]}...` into several."
        )


def _is_keyword(word: str, before: list[_Token]) -> bool:
    """Whether a word that is also a column's name (`end`, `in`) follows an operand, where no column can stand."""
    last = before[-1] if before else _Token("(")
    return bool(_KEYWORD.fullmatch(word) and (last.column or re.match(r"[)'\d]|(?i:as)$", last.sql)))


def _other_token(found: re.Match[str], before: list[_Token], columns: Collection[str]) -> _Token:
    word = found[0]
    if word == ";" or found.string.startswith(("--", "/*"), found.start()):
        raise NetwhyError(f"`{found.string}` has a `;` or a comment. Write one expression, and `- -` with a space.")
    if found.lastgroup == "quoted":
        name = word[1:-1].replace('""', '"')
        if name in columns:
            return _column(name)
        if before and before[-1].sql.lower() in _BEFORE_A_VALUE and any(token.column for token in before):
            return _Token("'{}'".format(name.replace("'", "''")))  # state = "D"
        raise no_such_column(name, columns)
    is_call = found.string[found.end() :].lstrip().startswith("(")
    is_unit = found.string[found.end() :].lstrip().lower().startswith("from ")  # extract(hour from time)
    if found.lastgroup == "word" and not (is_call or is_unit or _KEYWORD.fullmatch(word)):
        alike = [name for name in columns if name.lower() == word.lower()]
        if len(alike) != 1:
            raise no_such_column(word, columns, f" in `{found.string}` (text goes in single quotes)")
        return _column(alike[0])
    return _Token(word)


def _denominators(tokens: list[_Token]) -> Iterator[tuple[int, int]]:
    """Where the operand after each `/` starts and ends: a sign, then a value, a call or a bracket."""
    for start in (place + 1 for place, token in enumerate(tokens[:-1]) if token.sql == "/"):
        depth = 0
        for end in range(start, len(tokens)):
            sql = tokens[end].sql
            depth += _BRACKETS.get(sql, 0)
            opens_next = end + 1 < len(tokens) and tokens[end + 1].sql == "("
            if depth == 0 and sql not in ("+", "-") and not opens_next:
                yield start, end + 1
                break
