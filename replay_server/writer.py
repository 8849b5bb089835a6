"""An actor's end of replay."""

from collections.abc import Sequence

from msgspec import msgpack

from ..common.timers import count_bytes, timed
from ..common.types import Chunk, Ending
from .store import Key, Mailbox, Store

# One round is stored and counted atomically, and only once if its reply is lost and it is resent.
WRITE_ROUND = """
local counters, headers, chunks, progress = unpack(KEYS)
local writer, round, steps, episodes = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
if redis.call('HEXISTS', counters, 'steps') == 0 then
    return redis.error_reply('Redis has lost this run')
end
if redis.call('HGET', counters, writer) ~= round then
    for i = 5, #ARGV, 2 do
        redis.call('HSET', chunks, redis.call('XADD', headers, '*', 'm', ARGV[i]), ARGV[i + 1])
    end
    redis.call('HSET', counters, writer, round)
    redis.call('HINCRBY', counters, 'steps', steps)
    redis.call('HINCRBY', counters, 'episodes', episodes)
    local played = redis.call('HMGET', counters, 'steps', 'episodes')
    redis.call('XADD', progress, 'MAXLEN', 1, '*', 'm', table.concat(played, ' '))
end
return redis.call('HMGET', counters, 'steps', 'episodes')
"""


class ReplayWriter:
    """Writes an actor's chunks to Redis, and hears how far the actor may play."""

    def __init__(self, store: Store, actor: int, attempt: int) -> None:
        keys = (Key.COUNTERS, Key.HEADERS, Key.CHUNKS, Key.PROGRESS)
        self._keys = [store.key(key) for key in keys]
        self._write_round = store.redis.register_script(WRITE_ROUND)
        self._mailbox = Mailbox(store, Key.ALLOWANCE)
        self._name = f"round:{actor}:{attempt}"
        self.env_steps, self.episodes = store.counters("steps", "episodes")
        self._rounds = self._allowance = 0

    def has_room(self) -> bool:
        if self.env_steps >= self._allowance:
            for _, allowance in self._mailbox.read().get(Key.ALLOWANCE, []):
                self._allowance = int(allowance)
        return self.env_steps < self._allowance

    @timed("insert")
    def write(self, chunks: Sequence[Chunk], steps_played: int) -> None:
        self._rounds += 1
        count_bytes("insert", sum(chunk.header.size for chunk in chunks))
        ended = sum(chunk.header.ending != Ending.RUNNING for chunk in chunks)
        arguments: list[str | int | bytes] = [self._name, self._rounds, steps_played, ended]
        for chunk in chunks:
            arguments += msgpack.encode(chunk.header), chunk.payload
        self.env_steps, self.episodes = map(int, self._write_round(self._keys, arguments))
