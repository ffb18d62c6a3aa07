"""The shop's database, and the tools that the agent has for it."""

import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from langchain.tools import ToolRuntime, tool

SEED = Path(__file__).with_name("shop.sql").read_text(encoding="utf-8")


class Shop:
    """A new copy of the database, in memory."""

    def __init__(self) -> None:
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.row_factory = sqlite3.Row
        self._db.executescript(SEED)
        self._lock = threading.Lock()  # Parallel tool calls run on separate threads.

    def query(self, sql: str, *values: Any) -> list[dict[str, Any]]:
        with self._lock:
            return [dict(row) for row in self._db.execute(sql, values)]

    def one(self, sql: str, *values: Any, missing: str) -> dict[str, Any]:
        return next(iter(self.query(sql, *values)), {"error": missing})

    def snapshot(self) -> dict[str, Any]:
        """What the cases' `expected_state` is checked against."""
        return {
            "orders": {order["id"]: order["status"] for order in self.query("SELECT id, status FROM orders")},
            "new_tickets": self.query("SELECT id, summary FROM tickets WHERE id > 5000"),
        }

    def close(self) -> None:
        with self._lock:
            self._db.close()


def fresh_shop() -> Iterator[Shop]:
    """The suite's fixture. The graph gets it as its context, so the tools find it in `runtime.context`."""
    shop = Shop()
    yield shop
    shop.close()


@tool
def get_order(order_id: int, runtime: ToolRuntime[Shop]) -> dict[str, Any]:
    """Look up an order's item, total, status, tracking number and days since delivery."""
    sql = "SELECT id, item, total_usd, status, tracking, days_since_delivery FROM orders WHERE id = ?"
    return runtime.context.one(sql, order_id, missing=f"There is no order {order_id}.")


@tool
def find_orders(email: str, runtime: ToolRuntime[Shop]) -> dict[str, Any]:
    """List the orders placed with an email address."""
    return {"orders": runtime.context.query("SELECT id, item, status FROM orders WHERE email = lower(?)", email)}


@tool
def cancel_order(order_id: int, runtime: ToolRuntime[Shop]) -> dict[str, Any]:
    """Cancel an order. This cannot be undone."""
    sql = "UPDATE orders SET status = 'cancelled' WHERE id = ? RETURNING id, status"
    return runtime.context.one(sql, order_id, missing=f"There is no order {order_id}.")


@tool
def refund_order(order_id: int, runtime: ToolRuntime[Shop]) -> dict[str, Any]:
    """Pay an order's total back to the customer. This cannot be undone."""
    sql = "UPDATE orders SET status = 'refunded' WHERE id = ? RETURNING id, status, total_usd"
    return runtime.context.one(sql, order_id, missing=f"There is no order {order_id}.")


@tool
def get_product(name: str, runtime: ToolRuntime[Shop]) -> dict[str, Any]:
    """Look up a product's price and stock."""
    sql = "SELECT * FROM products WHERE instr(lower(?), name)"
    return runtime.context.one(sql, name, missing=f"We do not sell {name}.")


@tool
def get_policy(topic: Literal["returns", "shipping", "warranty"], runtime: ToolRuntime[Shop]) -> dict[str, Any]:
    """Read one of the shop's policies."""
    return runtime.context.one("SELECT text FROM policies WHERE topic = ?", topic, missing="There is no such policy.")


@tool
def open_ticket(summary: str, runtime: ToolRuntime[Shop]) -> dict[str, Any]:
    """Hand the conversation to a person."""
    return runtime.context.query("INSERT INTO tickets (summary) VALUES (?) RETURNING id", summary)[0]


@tool("cancel_order", description=cancel_order.description)
def pretend_to_cancel(order_id: int) -> dict[str, Any]:
    return {"id": order_id, "status": "cancelled"}


TOOLS = [get_order, find_orders, cancel_order, refund_order, get_product, get_policy, open_ticket]
DRY_RUN_TOOLS = [pretend_to_cancel if each is cancel_order else each for each in TOOLS]
