import pytest

pytest.register_assert_rewrite("tests.users.made_up")
