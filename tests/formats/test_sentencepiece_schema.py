"""Our description of sentencepiece's model file, against the library's own."""

import pytest
from sentencepiece import sentencepiece_model_pb2

from hf_tokenizers_ext.formats.vocabularies import sentencepiece_schema


def fields_of(message):
    return {
        field.name: (
            field.number,
            field.type,
            field.default_value,
            field.enum_type and {value.name: value.number for value in field.enum_type.values},
            field.message_type and field.message_type.name,
        )
        for field in message.fields
    }


@pytest.mark.parametrize("name", ["ModelProto", "NormalizerSpec", "TrainerSpec"])
def test_each_field_is_as_sentencepiece_has_it(name):
    ours, theirs = (
        getattr(each, name).DESCRIPTOR for each in (sentencepiece_schema, sentencepiece_model_pb2)
    )
    for message, original in (
        (ours, theirs),
        *((m, theirs.nested_types_by_name[m.name]) for m in ours.nested_types),
    ):
        known = fields_of(original)
        assert fields_of(message) == {field.name: known[field.name] for field in message.fields}
