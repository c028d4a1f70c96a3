"""An invoice as plain text."""

WIDTH = 40


def money(cents):
    euros, rest = divmod(cents, 100)
    return f"{euros:,}.{rest:02} EUR"


def row(label, cents):
    return label + money(cents).rjust(WIDTH - len(label))


def render(order):
    rows = [row(f"{line.quantity} x {line.product.name}", line.amount()) for line in order.lines()]
    rows.append("-" * WIDTH)
    rows.append(row("Shipping", order.shipping()))
    rows.append(row("Tax", order.tax()))
    rows.append(row("Total", order.total()))
    return "\n".join(rows)
