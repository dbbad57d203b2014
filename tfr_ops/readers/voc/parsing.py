"""Parses one image's XML file, within the limits on depth and size."""

import codecs
import re
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from tfr_ops.findings import quoted
from tfr_ops.limits import PastLimit, check_depth
from tfr_ops.media import BadMedia
from tfr_ops.readers.encodings import UTF_8, decode_file

_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*\sencoding\s*=\s*["']([\w.-]+)""")


class _Tree:
    """Builds the elements without their attributes, which VOC does not use."""

    def __init__(self) -> None:
        self.builder = TreeBuilder()
        self._depth = 0

    def start(self, tag: str, _attributes: object) -> None:
        self._depth += 1
        check_depth(self._depth)
        self.builder.start(tag, {})

    def end(self, tag: str) -> None:
        self._depth -= 1
        self.builder.end(tag)


def parse(data: bytes | BadMedia, named: str | None) -> Element:
    """`named` is the spec's encoding. Raises BadMedia or WrongEncoding."""
    if isinstance(data, BadMedia):
        raise data
    tree = _Tree()
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = tree.start
    parser.EndElementHandler = tree.end
    parser.CharacterDataHandler = tree.builder.data
    parser.EntityDeclHandler = _refuse_declaration
    parser.AttlistDeclHandler = _refuse_declaration
    try:
        parser.Parse(decode_file(data, _encoding(data, named)).lstrip(), True)
    except PastLimit as error:
        raise BadMedia("bad annotation", f"it {error}") from None
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise BadMedia("bad annotation", f"it is not valid XML ({error}).") from None
    root = tree.builder.close()
    if root.tag != "annotation":
        raise BadMedia("bad annotation", f"its root element is {quoted(root.tag)}, and VOC's is annotation.")
    return root


def _refuse_declaration(*_details: object) -> None:
    """A few bytes of either kind can stand for gigabytes."""
    raise BadMedia("bad annotation", "it declares XML entities or attributes, which are not expanded. Remove them.")


def _encoding(data: bytes, named: str | None) -> str | None:
    """The encoding that the XML declares, or else the spec's. Tools declare UTF-8 whatever they write."""
    declaration = _DECLARED_ENCODING.match(data)
    declared = codecs.lookup(declaration[1].decode()).name if declaration else UTF_8
    return named if declared == UTF_8 else declared
