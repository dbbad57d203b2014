"""`tokenize: {feature: text, tokenizer: tokenizer.json, output: ids}` turns a text into the ids of its tokens."""

from collections.abc import Set
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pydantic import PositiveInt

from tfr_ops.document import sha256
from tfr_ops.errors import NotInGraph, UsageError
from tfr_ops.features.cast import Fault
from tfr_ops.records.arrays import from_numpy, is_valid, list_array, offsets_of, whole
from tfr_ops.spec.base import Location, Section
from tfr_ops.storage import open_folder_of
from tfr_ops.transforms.base import Fitted
from tfr_ops.transforms.batches import BadRecord, quarantine_rows, with_column
from tfr_ops.transforms.context import TransformContext
from tfr_ops.transforms.lineage import Lineage
from tfr_ops.transforms.options import NewName
from tfr_ops.transforms.tokenizer_file import Tokenizer, TokenizerError, load_tokenizer
from tfr_ops.wording import listed

if TYPE_CHECKING:
    from tfr_ops.tf_ops.columns import Column, Columns

_TEXTS_PER_CALL = 4096  # The library makes a Python object for each.
_NO_IDS = np.zeros(0, np.int64)


class TokenizeOptions(Section):
    feature: str
    """The text, a single string."""
    tokenizer: Location
    """A tokenizer.json of Hugging Face's tokenizers: a path that starts at the spec, or a URI, which is read with the
    destination's credentials from the environment. Nothing is downloaded by name."""
    output: NewName | None = None
    """The feature for the ids, an int64 list. By default they replace the text."""
    add_special_tokens: bool = True
    """Whether the tokenizer puts its own tokens around each text, such as [CLS] and [SEP]."""
    split_special_tokens: bool = False
    """Whether a special token that is written in a text is encoded as ordinary text. Set it for texts from the web, and
    leave it for chats with a template."""
    end_token: str | None = None
    """A token such as <|endoftext|>, which is appended to the ids of each text unless they end with it. GPT-2's
    tokenizer, like many others, adds none itself."""
    max_length: PositiveInt | None = None
    """Cut off the end of a text that has more tokens. Special tokens count and are kept, and one place is held for
    `end_token`. By default none is lost."""


class Tokenize(Fitted):
    """Its constants are the tokenizer's file, so that the dataset holds it. They take nothing from the records."""

    Options = TokenizeOptions
    free_options = frozenset({"tokenizer"})  # What the file holds is in the key, and not where it lies.
    filters = False
    train_only = False
    observes = False

    def __init__(self, context: TransformContext) -> None:
        super().__init__(context)
        self.options = context.parse(TokenizeOptions)
        self.text = self.options.feature
        self.output = self.options.output or self.text
        context.require_types([self.text], ("string",))
        text = context.features[self.text]
        if text.shape:
            raise context.error(f'"{self.text}" is a list. Join its texts first, with array_to_string in `derive`')
        if self.output != self.text and self.output in context.features:
            raise context.error(f'there is a feature "{self.output}" already. Drop it first, or name another `output`')
        self.reads = frozenset([self.text])
        self.lineage = {self.output: Lineage(effect="computed", inputs=(self.text,))}
        # `column` tells `pack` which text these ids stand for.
        ids = {"type": "int64", "shape": [None], "optional": text.optional, "column": self.text}
        self.features[self.output] = context.feature(ids)
        if text.default is not None and self.has_constants:
            [default] = self._ids_of(pa.array([text.default]), 0, []).to_pylist()
            self.features[self.output] = context.feature(ids | {"default": default})

    def code(self) -> str:
        if not self.has_constants:
            self._check_tokenizer()
        return sha256(self._file.encode())

    @property
    def freezes(self) -> bool:
        return False

    def observe(self, table: pa.Table) -> Any:
        return {}

    def merge(self, first: Any, second: Any) -> Any:
        return {}

    def fit(self, summary: Any) -> dict[str, Any]:
        return {self.output: {"tokenizer": self._file, "num_ids": self._tokenizer.num_ids}}

    def apply(self, table: pa.Table, bad: list[BadRecord]) -> pa.Table:
        texts = whole(table[self.text])
        faults: list[Fault] = []
        firsts = range(0, max(len(texts), 1), _TEXTS_PER_CALL)
        ids = pa.chunked_array(self._ids_of(texts.slice(first, _TEXTS_PER_CALL), first, faults) for first in firsts)
        return quarantine_rows(with_column(table, self.output, ids), self.text, faults, bad)

    def text_inputs(self, outputs: Set[str]) -> Set[str]:
        return {self.text} if self.output in outputs else set()

    def column_in_graph(self, name: str, columns: "Columns") -> "Column":
        raise NotInGraph("a tokenizer of Hugging Face's, which runs outside TensorFlow")

    def _ids_of(self, texts: pa.Array, first: int, faults: list[Fault]) -> pa.Array:
        """The texts begin at the row `first`. A missing one has missing ids."""
        is_present = is_valid(texts)
        encoded = self._encode(texts.drop_null().to_pylist(), first + np.flatnonzero(is_present), faults)
        ids = np.concatenate([_NO_IDS, *encoded])
        lengths = np.zeros(len(texts), np.int64)
        lengths[is_present] = list(map(len, encoded))
        if (end_id := self._end_id) is not None:
            ends = np.cumsum(lengths)
            has_ids = lengths > 0
            lacks_end = is_present.copy()
            lacks_end[has_ids] = ids[ends[has_ids] - 1] != end_id
            ids = np.insert(ids, ends[lacks_end], end_id)
            lengths[lacks_end] += 1
        return list_array(from_numpy(ids), offsets_of(lengths), is_present)

    def _encode(self, texts: list[str], rows: np.ndarray, faults: list[Fault]) -> list[np.ndarray]:
        """A batch that the tokenizer refuses is halved until the texts that it cannot encode are found."""
        try:
            return self._tokenizer.encode(texts)
        except TokenizerError as error:
            if len(texts) == 1:
                faults.append(Fault(int(rows[0]), "not tokenized", f"the tokenizer cannot encode it: {error}."))
                return [_NO_IDS]
        half = len(texts) // 2
        return self._encode(texts[:half], rows[:half], faults) + self._encode(texts[half:], rows[half:], faults)

    @cached_property
    def _file(self) -> str:
        """It is read only once it is needed, as a request may pass by this step."""
        if self.has_constants:
            return self.context.constants[self.output]["tokenizer"]
        uri = self.options.tokenizer
        store, name = open_folder_of(uri)
        if not name or store.stat(name) is None:
            advice = "Name a tokenizer.json, by a URI or by a path that starts at the spec. None is downloaded by name"
            raise self.context.at("tokenizer").error(f"there is no file {uri}. {advice}")
        try:
            return store.read(name).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise self._not_a_tokenizer("it is not text in UTF-8") from None

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        options = self.options
        try:
            return load_tokenizer(self._file, options.add_special_tokens, options.split_special_tokens, self._limit)
        except TokenizerError as error:
            raise self._not_a_tokenizer(str(error)) from None

    @property
    def _end_id(self) -> int | None:
        return None if self.options.end_token is None else self._tokenizer.id_of(self.options.end_token)

    @property
    def _limit(self) -> int | None:
        """How many tokens the tokenizer may give, which leaves room for `end_token`."""
        if self.options.max_length is None or self.options.end_token is None:
            return self.options.max_length
        return self.options.max_length - 1

    def _check_tokenizer(self) -> None:
        end_token = self.options.end_token
        if end_token is not None and self._end_id is None:
            known = listed(self._tokenizer.special_tokens) or "none"
            raise self.context.at("end_token").error(f'there is no token "{end_token}". The special ones are: {known}')
        [special_ids] = self._tokenizer.encode([""])
        if self._limit is not None and self._limit <= len(special_ids):
            raise self.context.at("max_length").error("it leaves no room for a text beside the special tokens")

    def _not_a_tokenizer(self, cause: str) -> UsageError:
        return self.context.at("tokenizer").error(
            f"{self.options.tokenizer} cannot be loaded as a tokenizer.json: {cause}. "
            "In Transformers, `save_pretrained` writes that file"
        )
