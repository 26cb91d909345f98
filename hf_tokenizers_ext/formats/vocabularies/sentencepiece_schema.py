"""The fields of sentencepiece's model file that we read or write.

The classes that sentencepiece 0.2.3 ships refuse a protobuf below 7.36.1, and pip does not know that.
Ours work on older versions too, and have a pool of their own, so they clash with nobody's.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

_FILE = """
name: "sentencepiece_model.proto"
message_type {
  name: "TrainerSpec"
  enum_type {
    name: "ModelType"
    value [{name: "UNIGRAM" number: 1}, {name: "BPE" number: 2}]
    value [{name: "WORD" number: 3}, {name: "CHAR" number: 4}]
  }
  field {name: "model_type" number: 3 type: TYPE_ENUM type_name: "ModelType" default_value: "UNIGRAM"}
  field {name: "vocab_size" number: 4 type: TYPE_INT32 default_value: "8000"}
  field {name: "treat_whitespace_as_suffix" number: 24 type: TYPE_BOOL}
  field {name: "byte_fallback" number: 35 type: TYPE_BOOL}
  field {name: "unk_id" number: 40 type: TYPE_INT32}
  field {name: "bos_id" number: 41 type: TYPE_INT32 default_value: "1"}
  field {name: "eos_id" number: 42 type: TYPE_INT32 default_value: "2"}
  field {name: "pad_id" number: 43 type: TYPE_INT32 default_value: "-1"}
  field {name: "unk_surface" number: 44 type: TYPE_STRING default_value: " ⁇ "}
  field {name: "unk_piece" number: 45 type: TYPE_STRING default_value: "<unk>"}
  field {name: "bos_piece" number: 46 type: TYPE_STRING default_value: "<s>"}
  field {name: "eos_piece" number: 47 type: TYPE_STRING default_value: "</s>"}
  field {name: "pad_piece" number: 48 type: TYPE_STRING default_value: "<pad>"}
}
message_type {
  name: "NormalizerSpec"
  field {name: "name" number: 1 type: TYPE_STRING}
  field {name: "precompiled_charsmap" number: 2 type: TYPE_BYTES}
  field {name: "add_dummy_prefix" number: 3 type: TYPE_BOOL default_value: "true"}
  field {name: "remove_extra_whitespaces" number: 4 type: TYPE_BOOL default_value: "true"}
  field {name: "escape_whitespaces" number: 5 type: TYPE_BOOL default_value: "true"}
}
message_type {
  name: "ModelProto"
  nested_type {
    name: "SentencePiece"
    enum_type {
      name: "Type"
      value [{name: "NORMAL" number: 1}, {name: "UNKNOWN" number: 2}, {name: "CONTROL" number: 3}]
      value [{name: "USER_DEFINED" number: 4}, {name: "UNUSED" number: 5}, {name: "BYTE" number: 6}]
    }
    field {name: "piece" number: 1 type: TYPE_STRING}
    field {name: "score" number: 2 type: TYPE_FLOAT}
    field {name: "type" number: 3 type: TYPE_ENUM type_name: "Type" default_value: "NORMAL"}
  }
  field {name: "pieces" number: 1 type: TYPE_MESSAGE type_name: "SentencePiece" label: LABEL_REPEATED}
  field {name: "trainer_spec" number: 2 type: TYPE_MESSAGE type_name: "TrainerSpec"}
  field {name: "normalizer_spec" number: 3 type: TYPE_MESSAGE type_name: "NormalizerSpec"}
  field {name: "denormalizer_spec" number: 5 type: TYPE_MESSAGE type_name: "NormalizerSpec"}
}
"""
_pool = descriptor_pool.DescriptorPool()
_pool.Add(text_format.Parse(_FILE, descriptor_pb2.FileDescriptorProto()))


def _message(name: str) -> Any:
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(name))


ModelProto, NormalizerSpec, TrainerSpec = map(_message, ("ModelProto", "NormalizerSpec", "TrainerSpec"))
PieceKind = _message("ModelProto.SentencePiece").Type
