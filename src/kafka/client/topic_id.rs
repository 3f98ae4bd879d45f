//! A topic's id, by which one that was deleted and made again is told from the old. The `rdkafka` crate has no call for
//! it, so this goes to librdkafka itself.

use std::ffi::{CStr, CString};
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings::*;
use rdkafka::client::Client;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};

/// `None` if the broker gives its topics no ids.
pub fn ask<C: ClientContext>(client: &Client<C>, topic: &str, timeout: Duration) -> KafkaResult<Option<String>> {
    let name = CString::new(topic)?;
    let client = client.native_ptr();
    let millis = timeout.as_millis() as i32;
    // SAFETY: the client and the name outlive the block. The request copies the collection and the options, and holds
    // the queue for itself. All that is made here is destroyed once, after its last use.
    unsafe {
        let queue = rd_kafka_queue_new(client);
        let topics = rd_kafka_TopicCollection_of_topic_names([name.as_ptr()].as_mut_ptr(), 1);
        let options = rd_kafka_AdminOptions_new(client, rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        let mut reason = [0; 128];
        rd_kafka_AdminOptions_set_request_timeout(options, millis, reason.as_mut_ptr(), reason.len());
        rd_kafka_DescribeTopics(client, topics, options, queue);
        // A request that times out is answered too.
        let event = rd_kafka_queue_poll(queue, -1);
        let id = id_in(event);
        rd_kafka_event_destroy(event);
        rd_kafka_AdminOptions_destroy(options);
        rd_kafka_TopicCollection_destroy(topics);
        rd_kafka_queue_destroy(queue);
        id.map_err(KafkaError::MetadataFetch)
    }
}

/// # Safety
///
/// `event` must be null, or the live answer to a request to describe one topic.
unsafe fn id_in(event: *mut rd_kafka_event_t) -> Result<Option<String>, RDKafkaErrorCode> {
    // SAFETY: each pointer is into the event, and is checked where librdkafka's documentation lets it be null.
    unsafe {
        if event.is_null() {
            return Err(RDKafkaErrorCode::OperationTimedOut);
        }
        let code = RDKafkaErrorCode::from(rd_kafka_event_error(event));
        if code != RDKafkaErrorCode::NoError {
            return Err(code);
        }
        let mut count = 0;
        let topics = rd_kafka_DescribeTopics_result_topics(rd_kafka_event_DescribeTopics_result(event), &mut count);
        if count == 0 || !rd_kafka_TopicDescription_error(*topics).is_null() {
            return Err(RDKafkaErrorCode::UnknownTopicOrPartition);
        }
        let id = rd_kafka_TopicDescription_topic_id(*topics);
        let is_zero = rd_kafka_Uuid_most_significant_bits(id) == 0 && rd_kafka_Uuid_least_significant_bits(id) == 0;
        let text = rd_kafka_Uuid_base64str(id);
        // Kafka's own tools spell it with the alphabet for addresses.
        let spelled = || CStr::from_ptr(text).to_string_lossy().replace('+', "-").replace('/', "_");
        Ok((!is_zero && !text.is_null()).then(spelled))
    }
}
