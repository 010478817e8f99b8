"""Vector clocks, for threads and for the queues in which they issue asynchronous accesses."""


class Agent:
    def __init__(self):
        self.time, self.knows = 1, {}  # `knows` is never changed in place

    def released(self):
        self.time += 1
        return {**self.knows, self: self.time - 1}

    def acquire(self, clock):
        self.knows = joined([self.knows, clock])


def joined(clocks):
    result = {}
    for clock in {id(clock): clock for clock in clocks}.values():
        result.update({agent: time for agent, time in clock.items() if result.get(agent, 0) < time})
    return result
