"""How the model's plan looks: whole when it changes, and in one live row while the turn runs."""

from elelem.chat.screen import Screen
from elelem.chat.tool_calls import heading
from elelem.host.display.wording import progress_of
from elelem.host.plan import Plan
from elelem.host.text import visible

_LOOKS = {"completed": ("✓", "dim"), "in_progress": ("▸", "bold"), "pending": ("○", "")}


def whole(screen: Screen, plan: Plan) -> list[str]:
    rows = [heading(screen, "Plan", progress_of(plan))]
    for step in plan:
        mark, style = _LOOKS[step.status]
        rows += screen.wrapped(visible(step.content), style, first=f"  {mark} ", rest="    ")
    return rows


def live(screen: Screen, plan: Plan) -> list[str]:
    left = [step for step in plan if step.status != "completed"]
    if not left:
        return []
    now = next((step for step in left if step.status == "in_progress"), left[0])
    return [screen.paint(screen.fit(f"Plan: {progress_of(plan)} · {visible(now.content)}"), "dim")]
