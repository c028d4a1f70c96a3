import gc

import pytest

from elelem.base.imports import import_quickly


def test_the_collector_rests_during_an_import_and_is_left_as_it_was(tmp_path, monkeypatch):
    (tmp_path / "fails_to_import.py").write_text("import gc\nraise ValueError(gc.isenabled())")
    monkeypatch.syspath_prepend(tmp_path)
    frozen = gc.get_freeze_count()
    with pytest.raises(ValueError, match="False"):
        import_quickly("fails_to_import")
    assert gc.isenabled() and bool(gc.get_freeze_count()) == bool(frozen)
