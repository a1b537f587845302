CREATE TABLE invoices (
    id integer PRIMARY KEY,
    customer text NOT NULL,
    cents integer NOT NULL,
    status text NOT NULL DEFAULT 'open',
    booking text
);
