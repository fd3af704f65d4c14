"""The largest problems that the decoders accept. They refuse larger ones before allocating."""

from decoders.support.checks import whole_number

MAX_CONTEXTS = 50_000_000
MAX_ACTIONS = 2_000
MAX_STATES = 1_000
MAX_PAIRS = 2**31  # contexts × actions: a pair and an edge's index share 63 bits
MAX_BELIEFS = 500_000_000  # contexts × states
BELIEFS_AT_ONCE = 1 << 23  # steps × states that are smoothed together
MAX_MODEL_SIZE = 50_000_000  # states × actions × states


def require_at_most(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise ValueError(f"{amount:,} {what} are more than the limit of {limit:,}")


def check_table_size(n_contexts: int, n_actions: int) -> None:
    require_at_most(n_contexts, MAX_CONTEXTS, "distinct observations")
    require_at_most(n_actions, MAX_ACTIONS, "distinct actions")
    require_at_most(n_contexts * n_actions, MAX_PAIRS, "pairs of an observation and an action")


def check_n_states(n_states: object) -> None:
    require_at_most(whole_number("the number of states", n_states), MAX_STATES, "states")


def check_model_size(n_contexts: int, n_actions: int, n_states: int) -> None:
    if n_states > n_contexts:
        raise ValueError(
            f"more states ({n_states:,}) than contexts: "
            f"the data has only {n_contexts:,} distinct observations"
        )
    require_at_most(n_contexts * n_states, MAX_BELIEFS, "pairs of an observation and a state")
    require_at_most(n_states**2 * n_actions, MAX_MODEL_SIZE, "transition probabilities")
