"""The layout of lines of text, as numbers."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from vicinal.archive.names import saved_as
from vicinal.errors import InputError

# Each repeat is bounded or possessive, so that time grows only linearly with a line's length.
_QUOTES = re.compile(r"(?:\s*+>)++ ?")
_FIELD = re.compile(r"[^\W\d_][\w-]{0,30}+:(?:\s|$)")
_TIME = re.compile(r"\d:[0-5]\d(?!\d)")
_RULE = re.compile(r"([-=_*~#+─━═])\1{3}")
_PHONE = re.compile(r"\d(?:[ ().-]{0,2}+\d){8}")
_TAB_STOP = 8


@saved_as("TextLines")
class TextLines(TransformerMixin, BaseEstimator):
    """Describe each line of text by 24 attributes of its layout. There is nothing to fit.

    A line's *text* is what remains without its leading ``>`` marks and surrounding white space.
    The attributes depend on that one line alone:

    - ``length``, ``text_length``, ``words``, ``blank``
    - ``quote_depth``, ``indent`` (after the quote marks, with tab stops of 8), ``has_tab``
    - ``alpha_share``, ``digit_share``, ``upper_share``, ``punct_share``: of the text's characters
    - ``capitalized_share``: of its words
    - ``starts_upper``, ``starts_digit``, ``starts_field`` (as in "Subject: ...")
    - ``ends_comma``, ``ends_period``, ``ends_question``, ``ends_colon``
    - ``has_at``, ``has_url``, ``has_time`` (9:30), ``has_rule`` (----), ``has_phone`` (nine or more
      digits, perhaps in groups)

    Examples
    --------
    >>> TextLines().transform(["Dear all,", None, "> > why?"])[["words", "quote_depth", "blank"]]
       words  quote_depth  blank
    0    2.0          0.0    0.0
    1    0.0          0.0    1.0
    2    1.0          2.0    0.0
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string = tags.input_tags.one_d_array = tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Do nothing, as a pipeline's step."""
        return self

    def transform(self, X: Iterable[Any]) -> pd.DataFrame:
        """Compute the attributes.

        Parameters
        ----------
        X : iterable of str of shape (n_lines,), or a table with one column
            Line endings are ignored. A missing value is a blank line, and a number is its digits.

        Returns
        -------
        DataFrame of shape (n_lines, 24)
            Floats, with the index of ``X`` if it has one.
        """
        kinds, names = _CharacterKinds(), list(self.get_feature_names_out())
        layouts = (tuple(_layout(line, kinds).values()) for line in _lines(X))
        values = np.fromiter(layouts, np.dtype((np.float64, len(names))))
        index = X.index if isinstance(X, pd.Series | pd.DataFrame) else None
        return pd.DataFrame(values, index, names)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        """Return the attributes' names, of shape (24,)."""
        return np.array(list(_layout("", _CharacterKinds())), object)


def _lines(X: Any) -> list[str]:
    if isinstance(X, str | bytes) or not isinstance(X, Iterable):
        raise InputError(
            f"TextLines takes a list of lines, not one {type(X).__name__}. "
            "Split a text with text.splitlines()."
        )
    values = np.asarray(X if hasattr(X, "shape") else list(X), object)
    if values.ndim == 0 or values.shape[1:] not in ((), (1,)):
        raise InputError(f"TextLines takes one column of lines, not the shape {values.shape}.")
    values = values.ravel()
    lines = np.where(pd.isna(values), "", values)
    for kind in set(map(type, lines)):
        if issubclass(kind, Iterable) and not issubclass(kind, str):
            raise InputError(
                f"TextLines takes each line as a str, not as {kind.__name__}. "
                "Decode bytes, and put the lines of all texts in one column."
            )
    return [str(line).rstrip("\r\n") for line in lines]


class _CharacterKinds(dict[int, str]):
    """Maps a character to A (capital), a (other letter), 0, a space or a period (the rest)."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        if character.isupper():
            kind = "A"
        elif unicodedata.category(character)[0] in "LM":  # many scripts write vowels as marks
            kind = "a"
        else:
            kind = "0" if character.isdigit() else " " if character.isspace() else "."
        self[code] = kind
        return kind


def _layout(line: str, table: _CharacterKinds) -> dict[str, float]:
    quotes = _QUOTES.match(line)
    body = line[quotes.end() :] if quotes else line
    text = body.strip()
    margin = body[: len(body) - len(body.lstrip())] if text else ""
    kinds = text.translate(table)
    size, words = len(text) or 1, len(text.split())
    capitals, digits = kinds.count("A"), kinds.count("0")
    return {
        "length": len(line),
        "text_length": len(text),
        "words": words,
        "quote_depth": quotes[0].count(">") if quotes else 0,
        "indent": len(margin.expandtabs(_TAB_STOP)),
        "alpha_share": (capitals + kinds.count("a")) / size,
        "digit_share": digits / size,
        "upper_share": capitals / size,
        "punct_share": kinds.count(".") / size,
        "blank": not text,
        "starts_upper": kinds.startswith("A"),
        "starts_digit": kinds.startswith("0"),
        "ends_comma": text.endswith((",", "，", "、", "،")),
        "ends_period": text.endswith((".", "。", "।")),
        "ends_question": text.endswith(("?", "？", "؟")),
        "ends_colon": text.endswith((":", "：")),
        "has_at": "@" in text,
        "has_url": "://" in text or "www." in text,
        "starts_field": bool(_FIELD.match(text)),
        "has_time": digits >= 3 and bool(_TIME.search(text)),
        "has_rule": bool(_RULE.search(text)),
        "has_phone": digits >= 9 and bool(_PHONE.search(text)),
        "has_tab": "\t" in line,
        "capitalized_share": f" {kinds}".count(" A") / (words or 1),
    }
