CREATE TABLE IF NOT EXISTS orders (
    id bigint PRIMARY KEY,
    lsn bigint NOT NULL,
    customer_name text,
    product_name text,
    quantity integer,
    price numeric(10, 2),
    status text
);
