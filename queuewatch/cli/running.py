"""The commands that keep running."""

from typing import Annotated

import typer

from queuewatch.cli.options import context_of


def run(call: typer.Context) -> None:
    """Run the dashboard, the collectors, alerts and the job worker."""
    from queuewatch.web.server import serve  # Streamlit takes a second to import

    serve(context_of(call))


def demo(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The dashboard's port.")] = 8501,
    rabbitmq: Annotated[bool, typer.Option(help="Also start a RabbitMQ node, where one is installed.")] = True,
) -> None:
    """Run the same on a simulated shop, with brokers of its own."""
    from queuewatch.demo.stage import run_demo

    run_demo(port, rabbitmq)
