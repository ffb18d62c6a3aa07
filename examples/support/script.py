"""What stands in for a language model offline: keyword rules over the messages that the model would be sent.

It shows how Proctor works, and says nothing about how well a real model would do.
"""

import json
import re
from typing import Any

from langchain_core.messages import BaseMessage

from proctor.testing import tool_call

REFUND_DAYS = 30
POLICIES = {"returns": "return policy|return window", "shipping": "shipping", "warranty": "warranty"}
PRODUCT = re.compile(r"(?:how much (?:is|are)|do you (?:have|sell)) (?:the |an? |any )?(.+?)(?: in stock)?\?")


def reply(messages: list[BaseMessage]) -> Any:
    said = [message.text.lower() for message in messages if message.type == "human"]
    turn_began = max(at for at, message in enumerate(messages) if message.type == "human")
    results = [(each.name, json.loads(each.text)) for each in messages[turn_began:] if each.type == "tool"]
    # A bare order number answers our own question, so the request is in the message before it.
    request = " ".join(said[-2:]) if re.fullmatch(r"(it's |order |#)*\d+\.?", said[-1]) else said[-1]
    return follow_up(request, results) if results else begin(request, said)


def begin(request: str, said: list[str]) -> Any:
    if re.search(r"\b(person|human|manager|charged twice)\b", request):
        return tool_call("open_ticket", summary=request)
    if email := re.search(r"\S+@[\w.]+\w", request):
        return tool_call("find_orders", email=email[0])
    if not order_ids(request):
        if topics := [topic for topic, words in POLICIES.items() if re.search(words, request)]:
            return [tool_call("get_policy", topic=topic) for topic in topics]
        if product := PRODUCT.search(request):
            return tool_call("get_product", name=product[1])
        if not re.search(r"\b(order|parcel|cancel|refund|tracking)\b", request):
            return "You're welcome!" if "thank" in request else "Hello! I can help with orders, products and policies."
    if mentioned := next(filter(None, map(order_ids, reversed(said))), None):
        return [tool_call("get_order", order_id=order_id) for order_id in mentioned]
    return "What is your order number?"


def follow_up(request: str, results: list[tuple[Any, dict[str, Any]]]) -> Any:
    latest = results[-1][0]
    found = [result for name, result in results if name == latest]
    if latest != "get_order" or "error" in found[0]:
        return " ".join(describe(latest, result) for result in found)
    order = found[0]
    if "cancel" in request:
        if order["status"] == "processing":
            return tool_call("cancel_order", order_id=order["id"])
        return f"Order {order['id']} is already {order['status']}, so I cannot cancel it."
    if re.search("refund|money back", request):
        if order["status"] != "delivered":
            return f"Order {order['id']} is {order['status']}, so I cannot refund it."
        if order["days_since_delivery"] > REFUND_DAYS:
            return f"Order {order['id']} arrived more than {REFUND_DAYS} days ago, so I cannot refund it."
        return tool_call("refund_order", order_id=order["id"])
    return " ".join(describe(latest, result) for result in found)


def describe(tool: str, result: dict[str, Any]) -> str:
    if "error" in result:
        return f"Sorry. {result['error']}"
    match tool:
        case "get_order":
            tracking = f" Its tracking number is {result['tracking']}." if result["tracking"] else ""
            return "Order {id} ({item}, ${total_usd:.2f}) is {status}.".format(**result) + tracking
        case "find_orders":
            orders = ["Order {id} ({item}) is {status}.".format(**order) for order in result["orders"]]
            return " ".join(orders) or "I found no orders for that address."
        case "get_product":
            stock = f"{result['in_stock']} in stock" if result["in_stock"] else "out of stock"
            return f"The price is ${result['price_usd']:.2f} ({result['name']}, {stock})."
        case "cancel_order":
            return "Order {id} is now cancelled.".format(**result)
        case "refund_order":
            return "I have refunded ${total_usd:.2f} for order {id}.".format(**result)
        case "open_ticket":
            return "I have opened ticket {id}, and a person will reply.".format(**result)
    return result["text"]


def order_ids(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"(?<![$\d])\d{3}\b", text)]
