"""What tests need to know of transformers 4, which CI's oldest environment has."""

import pytest
import transformers

ON_TRANSFORMERS_4 = transformers.__version__.startswith("4.")
UNNAMED_TOKENS = "additional_special_tokens" if ON_TRANSFORMERS_4 else "extra_special_tokens"

needs_transformers_5 = pytest.mark.skipif(ON_TRANSFORMERS_4, reason="transformers 4 lacks this feature")
