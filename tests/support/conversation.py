"""A conversation that has what services are strict about: reasoning, parallel calls, an image."""

from msgspec.structs import replace

from support.agent import calls, say
from support.pictures import picture

LEVELS = [None, "none", "min", "low", "medium", "high", "xhigh", "max"]


def write_files(user):
    user.write("shot.png", picture(64, 48))
    for name in "abc":
        user.write(f"{name}.txt", f"{name}\n")


def script(rng, turn, with_calls=True):
    """One turn: reasoning around parallel calls, then an answer."""
    paths = ["shot.png", *rng.sample(["a.txt", "b.txt", "c.txt", "gone.txt"], rng.randint(1, 3))]
    rng.shuffle(paths)
    thoughts = [f"thought {turn}.{n}" for n in range(rng.randint(2, len(paths)))]
    reads = [("read", {"path": path}) for path in paths]
    chunk = rng.choice([7, None])
    asking = calls(*reads, text=rng.choice(["", "Looking."]), reasoning=thoughts, chunk=chunk)
    answer = say(f"Answer {turn}.", reasoning=f"last thought {turn}", chunk=chunk)
    return [asking, answer] if with_calls else [answer]


def ask_at_every_effort(coder, rng):
    for turn, level in enumerate(rng.sample(LEVELS, len(LEVELS))):
        coder.session.settings = replace(coder.session.settings, effort=level)
        result = coder.run(f"Question {turn}")
        assert (result.status, result.text) == ("done", f"Answer {turn}."), level
