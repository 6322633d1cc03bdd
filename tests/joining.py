"""A quick stand-in for a network that solves adjacent snapshots together."""

from dataclasses import dataclass, replace

from scitool.methods import registry


@dataclass(frozen=True)
class Joining:
    """GAP-TV, whose frames each take a little of the snapshots before them in their window."""

    inner: object
    joins_snapshots = True

    def __getattr__(self, name):
        return getattr(object.__getattribute__(self, "inner"), name)

    def build(self):
        return Joining(self.inner.build())

    def solve_all(self, snapshots):
        before = None
        for snapshot in snapshots:
            (solution,) = self.inner.solve_all([snapshot])
            frames = solution.frames if snapshot.gap is None else (19 * solution.frames + before) / 20
            before = frames[-1].copy()
            yield replace(solution, frames=frames)


def make_methods_join(monkeypatch):
    choose = registry.choose
    monkeypatch.setattr(registry, "choose", lambda *arguments: Joining(choose(*arguments)))
