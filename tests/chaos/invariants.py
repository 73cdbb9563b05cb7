"""What must hold throughout. These do no I/O and read no clock: they are told what was done and what was seen."""

import math
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field

MiB = 1 << 20
# For how long an allocation waits for a dead daemon, before it takes what the driver has.
WAIT_FOR_DAEMON_S = 5


class Violation(AssertionError):
    pass


def require(holds, message):
    if not holds:
        raise Violation(message)


@dataclass(frozen=True)
class Spec:
    """What a change can set. The revision is that of an engine's command."""

    request: int
    limit: int
    compute: int = 0
    compute_limit: int = 100
    revision: int = 0


class Spells:
    """The times at which something was out of order because of the chaos."""

    def __init__(self):
        self._spells = []

    @property
    def is_open(self):
        return bool(self._spells) and self._spells[-1][1] == math.inf

    def open(self, now):
        if not self.is_open:
            self._spells.append([now, math.inf])

    def close(self, now):
        if self.is_open:
            self._spells[-1][1] = now

    def touch(self, start, end):
        return any(opened <= end and start <= closed for opened, closed in self._spells)


class Changes:
    """No acknowledged change is lost, and no refused one is made. One that got no answer may go either way."""

    def __init__(self):
        self._specs = {}  # for each name, all that it may be; None stands for no partition
        self._suspended = {}
        self._fading = set()
        self.checks = 0

    def possible(self, name):
        return self._specs.get(name, {None})

    def acknowledged(self, name, change):
        self._specs[name] = set(map(change, self.possible(name)))

    def unanswered(self, name, change):
        self._specs[name] = self.possible(name) | set(map(change, self.possible(name)))

    def may_end(self, name):
        """From now on it may go at any moment, though never come back."""
        self._fading.add(name)

    def has_survived(self, name):
        self._fading.discard(name)

    def expect_suspended(self, name, suspended):
        """None allows either."""
        self._suspended[name] = suspended

    def check(self, specs, phases):
        """Takes each partition that a daemon reports, and the phase of its suspension."""
        self.checks += 1
        for name in self._specs.keys() | specs.keys():
            found, allowed = specs.get(name), self.possible(name) | ({None} if name in self._fading else set())
            require(found in allowed, f"the daemon reports {name} as {found}, but it must be one of {allowed}")
            if found is None:
                del self._specs[name]
                continue
            self._specs[name] = {found}
            if (suspended := self._suspended.get(name)) is not None and name not in self._fading:
                wanted = "Suspended" if suspended else None
                require(phases[name] == wanted, f"the suspension of {name} is {phases[name]}, and not {wanted}")


@dataclass
class Term:
    spec: Spec
    ended: float = math.inf
    ended_from_revision: int = 0  # an engine that was being replaced by then keeps its size


class Caps:
    """No partition holds more than its limit, and none is refused within its request.

    A shrink takes nothing away. So an old limit counts until the partition has been granted an allocation that it
    asked for after the shrink, which it may be only if it then fits the new one.
    """

    def __init__(self, slack):
        self._slack = slack
        self._terms = defaultdict(list)
        self._fitted = {}
        self.crowded = Spells()
        # By how much all partitions together were over their limits, at each of the latest readings.
        self._overdrafts = deque([0], maxlen=10)
        self.most_over = 0
        self.readings = self.at_the_cap = self.on_loan = self.refusals = 0

    def propose(self, name, spec):
        self._terms[name].append(Term(spec))

    def narrow(self, name, possible, now):
        specs = possible - {None}
        for term in self._terms[name] if specs else []:
            if term.ended == math.inf and term.spec not in specs:
                term.ended_from_revision = max(spec.revision for spec in specs)
                term.ended = now

    def fitted(self, name, revision, asked):
        self._fitted[name, revision] = asked

    def _since(self, name, revision, moment):
        return [term.spec for term in self._terms[name] if term.ended > moment or revision < term.ended_from_revision]

    def check(self, holdings):
        """Takes a name, a revision and bytes for each process."""
        totals, overdraft = Counter(), 0
        for name, revision, held in holdings:
            totals[name, revision] += held
        for (name, revision), held in totals.items():
            specs = self._since(name, revision, self._fitted.get((name, revision), 0))
            limit = max(spec.limit for spec in specs)
            require(held <= limit + self._slack, f"{name} holds {held / MiB} MiB, but its limit is {limit / MiB} MiB")
            self.readings += 1
            self.most_over = max(self.most_over, held - limit)
            self.at_the_cap += held > limit - 8 * MiB
            self.on_loan += held > max(spec.request for spec in specs)
            overdraft += max(held - limit, 0)
        self._overdrafts.append(overdraft)

    def check_refusal(self, name, revision, asked, total):
        """A card that is promised to its end lacks what neighbours have of their slack."""
        self.refusals += 1
        lacking = max(self._overdrafts) if self.crowded.touch(asked, math.inf) else 0
        request = min(spec.request for spec in self._since(name, revision, asked))
        message = f"{name} was refused at {total / MiB} MiB, within its request of {request / MiB} MiB"
        require(total + lacking > request, message)


@dataclass
class Process:
    pid: int
    name: str
    revision: int
    began: float
    # A time after which a call of its own has succeeded.
    worked: float = 0
    aimed_at: bool = False


@dataclass
class Harm:
    """A tenant meets no error and does not end, unless the chaos aimed at it or at its MPS server."""

    mps_down: Spells = field(default_factory=Spells)
    under_mps: set = field(default_factory=set)
    _dismissed: dict = field(default_factory=dict)
    endings: Counter = field(default_factory=Counter)

    def dismiss(self, name, below_revision=math.inf):
        """Its processes may be ended, though they must meet no error."""
        self._dismissed[name] = max(below_revision, self._dismissed.get(name, 0))

    def is_victim(self, process, now):
        lost_mps = process.name in self.under_mps and self.mps_down.touch(max(process.began, process.worked), now)
        return process.aimed_at or lost_mps

    def check(self, process, kind, now, what=""):
        """`kind` is corrupt, error, terminated or gone. Wrong data has no excuse."""
        dismissed = process.revision < self._dismissed.get(process.name, 0) and kind != "error"
        excused = kind != "corrupt" and (dismissed or self.is_victim(process, now))
        require(excused, f"process {process.pid} of {process.name} was harmed: {kind} {what}")
        if kind == "gone":
            self.endings["killed" if process.aimed_at else "dismissed" if dismissed else "lost MPS"] += 1


@dataclass
class Stream:
    model: str
    seed: int
    length: int
    began: float
    ended: float = math.inf
    tokens: list = field(default_factory=list)
    engine: int | None = None
    problem: str | None = None


class Streams:
    """Every token is right. A stream breaks only with its gateway or its engine, and not when that is drained."""

    def __init__(self):
        self.gateway_down = Spells()
        self.model_down = defaultdict(Spells)
        self.outcomes = Counter()

    def check(self, stream, engine_is_victim):
        value, span = stream.seed, (stream.began, stream.ended)
        for index, token in enumerate(stream.tokens):
            value = (value * 31 + index) % 2**64
            require(token == value, f"token {index} is wrong in {stream}")
        if stream.problem is None:
            require(len(stream.tokens) == stream.length, f"tokens are missing from {stream}")
            self.outcomes["whole"] += 1
        elif stream.tokens:
            require(engine_is_victim or self.gateway_down.touch(*span), f"nothing explains the break in {stream}")
            self.outcomes["broken"] += 1
        else:
            excused = self.gateway_down.touch(*span) or self.model_down[stream.model].touch(*span)
            require(excused, f"nothing explains the refusal of {stream}")
            self.outcomes["refused"] += 1


# By how much each measure may end above where it began.
ALLOWED_GROWTH = {"KiB": 2048, "descriptors": 0, "threads": 0, "processes": 0, "files": 0, "KiB in files": 64}


def growth(readings):
    """From the top of the second quarter to the bottom of the last, since caches fill during the first."""
    quarter = max(len(readings) // 4, 1)
    early = readings[quarter : 2 * quarter] if len(readings) >= 4 else readings[:-1]
    return min(value for _, value in readings[-quarter:]) - max(value for _, value in early)


def check_flat(subject, measure, readings):
    """Takes two or more pairs of a time and a value, all read with the same partitions on the card."""
    grown = growth(readings)
    values = [value for _, value in readings]
    require(grown <= ALLOWED_GROWTH[measure], f"{subject} has grown by {grown} {measure}: {values}")


def check_swaps_left_only_slots(subject, kib, pinned_bytes=0):
    """And the pinned copy that its status shows. docs/suspension.md gives the slots' size."""
    require(kib <= 92 * 1024 + (pinned_bytes >> 10), f"{subject} is awake, but keeps {kib} KiB from its swaps")


def check_pinned(statuses, allowed):
    pinned = {name: status["pinnedBytes"] for name, status in statuses.items()}
    require(sum(pinned.values()) <= allowed, f"more is pinned than may be: {pinned}")


# What a daemon that has shut down keeps on purpose.
KEPT_SUFFIXES = (".db", ".db-wal", ".db-shm", ".log", ".lock")
KEPT_FILES = ("config.yaml", "mps/child")


def check_nothing_left(processes, files, on_the_card):
    left = [name for name in files if not name.endswith(KEPT_SUFFIXES) and name not in KEPT_FILES]
    left += [name for name in files if name.startswith(("partitions/", "logs/")) and name not in left]
    require(not (processes or left or on_the_card), f"left behind: {processes}, {left}, on the card {on_the_card}")
