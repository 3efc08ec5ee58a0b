import pytest

from mass.errors import UserError
from mass.store.manifest import Manifest


def test_a_manifest_comes_back_and_is_optional(tmp_path):
    assert Manifest.find(tmp_path) is None
    manifest = Manifest("parallel", ["zh"], {"zh": {"subwords": "char", "added_tokens": ["北京"]}}, {"train.zh": "ab"})
    manifest.save(tmp_path)
    assert Manifest.find(tmp_path) == manifest


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "damaged"), ("[]", "damaged"), ('{"format_version": 1}', "damaged"), ('{"format_version": 99}', "Upgrade")],
)
def test_an_unreadable_manifest_is_explained(tmp_path, text, message):
    (tmp_path / "mass.json").write_text(text)
    with pytest.raises(UserError, match=message):
        Manifest.find(tmp_path)
