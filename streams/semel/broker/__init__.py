"""The embedded broker: real Apache Kafka, on loopback, with nothing to install but Python packages."""

from semel.broker.jvm import classpath, java
from semel.broker.server import Broker

__all__ = ["Broker", "classpath", "java"]
