"""What is said about long work."""

from elelem.workspace.undo import progress


def test_each_stage_counts_its_own_files(monkeypatch):
    said = []
    told = progress.Progress(said.append)
    monkeypatch.setattr(told, "_is_due", lambda pause: True)
    for doing in ("Checking", "Checking", "Restoring", "Checking"):
        told.tell(doing)
    assert said[-2:] == ["Restoring: 1 so far", "Checking: 3 so far"]
