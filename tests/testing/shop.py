import semel


def shop(partitions=None, **options):
    app = semel.App("shop", broker="127.0.0.1:1", partitions=partitions)
    usual = {"topic": "orders", "key": "id", "order_by": "user", "remember": "90d", "start": "earliest"}
    return app, app.pipeline("orders", **usual | options)


def order(id, user=None):
    return {"id": id, "user": user or id}
