import errno
import os
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from scipy import stats

import workbench as wb
from workbench import plots, timing
from workbench.plumbing.saving import write_whole

from support import full_disk


def report():
    return wb.check(np.random.default_rng(0).normal(size=1000), stats.norm())


def picture():
    ax = plots.new_axes(detached=True)
    return lambda path: plots.save(ax, path)


SAVERS = {
    "report.json": lambda: report().save,
    "report.html": lambda: report().save,
    "timings.json": lambda: timing.recorded().save,
    "picture.png": picture,
}


@pytest.mark.parametrize("name", SAVERS)
def test_a_save_that_fails_leaves_the_old_file_and_nothing_else(name, tmp_path):
    save, path = SAVERS[name](), tmp_path / name
    save(path)
    old = path.read_bytes()
    with pytest.raises(OSError, match=f"too large.*{name}"), full_disk():
        save(path)
    assert path.read_bytes() == old
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="links and modes are POSIX's")
def test_a_link_stays_a_link_and_a_private_file_stays_private(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(mode=0o600)
    link.symlink_to(real)
    write_whole(link, "é")
    assert link.is_symlink()
    assert (real.read_text(encoding="utf-8"), real.stat().st_mode & 0o777) == ("é", 0o600)


@pytest.mark.skipif(os.name != "posix", reason="named pipes are POSIX's")
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_whole(pipe, b"report")
        assert reader.read() == b"report"


@pytest.mark.skipif(
    not hasattr(os, "geteuid") or os.geteuid(), reason="only root can give a file away"
)
def test_root_leaves_a_file_with_its_owner(tmp_path):
    (path := tmp_path / "report").touch()
    os.chown(path, 1234, 1234)
    write_whole(path, "new")
    assert (path.stat().st_uid, path.read_text()) == (1234, "new")


def test_a_file_that_is_mounted_into_a_container_is_still_saved(tmp_path, monkeypatch):
    (path := tmp_path / "report").write_text("old")
    monkeypatch.setattr(Path, "replace", mock.Mock(side_effect=OSError(errno.EBUSY, "busy")))
    write_whole(path, "new")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "new")


def test_an_owner_that_a_rootless_container_cannot_name_stops_no_save(tmp_path, monkeypatch):
    (path := tmp_path / "report").write_text("old")
    unmapped = mock.Mock(side_effect=OSError(errno.EINVAL, "Invalid argument"))
    monkeypatch.setattr(os, "chown", unmapped, raising=False)
    write_whole(path, "new")
    assert path.read_text() == "new"
