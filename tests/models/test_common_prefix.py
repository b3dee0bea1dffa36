from hypothesis import given
from hypothesis import strategies as st

from iclbench.models.common_prefix import shared_length, shared_text


@given(st.text("ab", max_size=4), st.lists(st.text("ab", max_size=4), min_size=1, max_size=4))
def test_the_prefix_is_the_longest_that_all_have(opening, endings):
    texts = [opening + ending for ending in endings]
    prefixes = [texts[0][:length] for length in range(len(texts[0]) + 1)]
    longest = [prefix for prefix in prefixes if all(text.startswith(prefix) for text in texts)][-1]
    assert shared_text(*texts) == longest
    assert shared_length([tuple(text.encode()) for text in texts]) == len(longest)
