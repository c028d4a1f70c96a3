"""What is said about long work."""

from elelem.workspace.undo import progress


def test_each_stage_counts_its_own_files_and_a_few_are_not_mentioned(monkeypatch):
    said = []
    told = progress.Progress(said.append)
    monkeypatch.setattr(told, "_is_due", lambda pause: True)
    for doing in ["Checking"] * 100 + ["Removing"] * 12 + ["Restoring"] * 100:
        told.tell(doing)
    assert said == ["Checking: 100 so far", "Restoring: 100 so far"]
