CREATE TABLE orders (id text PRIMARY KEY, email text NOT NULL, cents integer NOT NULL);
