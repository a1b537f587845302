// Runs Debezium's embedded engine, once for each file of properties, and writes what it gives to Kafka as Kafka
// Connect would. Each record goes to three topics: TOPIC.json (with schemas), TOPIC.bare (without) and TOPIC.avro.

import com.fasterxml.jackson.databind.ObjectMapper;
import io.apicurio.registry.utils.converter.avro.AvroData;
import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import java.io.ByteArrayOutputStream;
import java.io.FileReader;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.Future;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.storage.SimpleHeaderConverter;

public class Relay {
    interface Format {
        byte[] write(String subject, Schema schema, Object value) throws Exception;
    }

    static final AvroData AVRO = new AvroData(100);
    static final Map<String, Integer> IDS = new HashMap<>();
    static final Map<String, Format> FORMATS = Map.of("json", json(true), "bare", json(false), "avro", Relay::avro);
    static KafkaProducer<byte[], byte[]> producer;
    static String registry;

    public static void main(String[] args) throws Exception {
        var bytes = new ByteArraySerializer();
        producer = new KafkaProducer<>(Map.of("bootstrap.servers", args[0]), bytes, bytes);
        registry = args[1];
        for (String file : List.of(args).subList(2, args.length)) {
            var properties = new Properties();
            properties.load(new FileReader(file));
            var engine = DebeziumEngine.create(Connect.class)
                .using(properties)
                .notifying(Relay::relay)
                .using((success, message, error) -> {
                    if (!success) {
                        System.err.println(message);
                        error.printStackTrace();
                        Runtime.getRuntime().halt(1);
                    }
                })
                .build();
            Runtime.getRuntime().addShutdownHook(new Thread(() -> {
                try {
                    engine.close();
                } catch (Exception error) {
                    error.printStackTrace();
                }
            }));
            new Thread(engine).start();
        }
    }

    static synchronized void relay(
        List<ChangeEvent<SourceRecord, SourceRecord>> batch,
        DebeziumEngine.RecordCommitter<ChangeEvent<SourceRecord, SourceRecord>> committer
    ) {
        try {
            var sent = new ArrayList<Future<?>>();
            for (var event : batch) {
                send(event.value(), sent);
            }
            for (var each : sent) {
                each.get();
            }
            for (var event : batch) {
                committer.markProcessed(event);
            }
            committer.markBatchFinished();
            for (var event : batch) {
                if (event.value().topic().endsWith(".marks")) {
                    System.err.println("Relayed " + event.value().topic() + " " + event.value().key());
                }
            }
        } catch (Exception error) {
            throw new IllegalStateException(error);
        }
    }

    static void send(SourceRecord record, List<Future<?>> sent) throws Exception {
        var headers = new RecordHeaders();
        for (var header : record.headers()) {
            var value = new SimpleHeaderConverter().fromConnectHeader("", header.key(), header.schema(), header.value());
            headers.add(header.key(), value);
        }
        for (var format : FORMATS.entrySet()) {
            String topic = record.topic() + "." + format.getKey();
            byte[] key = record.key() == null ? null
                : format.getValue().write(topic + "-key", record.keySchema(), record.key());
            byte[] value = record.value() == null ? null
                : format.getValue().write(topic + "-value", record.valueSchema(), record.value());
            sent.add(producer.send(new ProducerRecord<>(topic, record.kafkaPartition(), key, value, headers)));
        }
    }

    static Format json(boolean schemas) {
        var converter = new JsonConverter();
        converter.configure(Map.of("schemas.enable", schemas, "replace.null.with.default", false), false);
        return converter::fromConnectData;
    }

    // Apicurio's conversion, in Confluent's framing.
    static byte[] avro(String subject, Schema schema, Object value) throws Exception {
        var avro = AVRO.fromConnectSchema(schema);
        String text = avro.toString();
        if (!IDS.containsKey(text)) {
            var mapper = new ObjectMapper();
            var request = HttpRequest.newBuilder(URI.create(registry + "/subjects/" + subject + "/versions"))
                .version(HttpClient.Version.HTTP_1_1)
                .POST(HttpRequest.BodyPublishers.ofString(mapper.writeValueAsString(Map.of("schema", text))));
            var reply = HttpClient.newHttpClient().send(request.build(), HttpResponse.BodyHandlers.ofString());
            IDS.put(text, mapper.readTree(reply.body()).get("id").asInt());
        }
        var out = new ByteArrayOutputStream();
        out.write(ByteBuffer.allocate(5).put((byte) 0).putInt(IDS.get(text)).array());
        var encoder = EncoderFactory.get().directBinaryEncoder(out, null);
        new GenericDatumWriter<>(avro).write(AVRO.fromConnectData(schema, value), encoder);
        return out.toByteArray();
    }
}
