import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Limits like a managed service's, for topics whose names say so. A "tiny" one takes even less. */
public class ManagedLimits implements CreateTopicPolicy {
    public void validate(RequestMetadata request) {
        if (!request.topic().startsWith("managed-")) return;
        long size = Long.parseLong(request.configs().getOrDefault("max.message.bytes", "1"));
        long retention = Long.parseLong(request.configs().getOrDefault("retention.ms", "1"));
        long most = request.topic().contains("tiny") ? 262_144 : 1_046_528;
        if (size > most) throw new PolicyViolationException("records take " + most + " bytes at most");
        if (retention < 0 || retention > 90 * 86_400_000L) throw new PolicyViolationException("90 days at most");
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
