"""The colours of states, in every picture."""

STATE_COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#b5508a", "#b07800", "#6a51a3"),
    *("#1793b8", "#a5281f", "#5f7f1c", "#7a5230", "#d1456b", "#4d5966"),
)
