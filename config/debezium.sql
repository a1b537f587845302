CREATE TABLE IF NOT EXISTS orders (
    id bigint PRIMARY KEY,
    customer_name text,
    product_name text,
    quantity integer,
    price numeric(10, 2),
    order_date timestamp,
    status text
);
