from harnest.agent import tool

SHIPPING_DAYS = {881: "Friday", 902: "Monday"}


@tool
def get_order(order_id: int) -> str:
    """Find the day on which an order ships."""
    day = SHIPPING_DAYS.get(order_id)
    return f"Order {order_id} ships on {day}." if day else f"Order {order_id} was not found."
