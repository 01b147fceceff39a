# The programs that price ringpool's features and measure how its cost grows.
add_executable(bench-features contenders/ringpool_features.c)
target_link_libraries(bench-features PRIVATE bench-main bench-harness ringpool::ringpool)
function(add_feature variant about)
  add_contender(ringpool+${variant} ABOUT "${about}" ROLE feature PROGRAM bench-features VARIANT ${variant})
endfunction()
add_feature(batch "rp_submit_batch, 64 jobs a call")
add_feature(done "a done callback")
add_feature(group "every job in one group")
add_feature(named "rp_submit_named")
add_feature(named-done "a named job with a done callback")
add_feature(keyed "1,024 keys in turn")
add_feature(few-keys "8 keys in turn")
add_feature(observer "an observer")
add_feature(timing "wait and run histograms")
add_contender(ringpool+queue ABOUT "plain threads on an rp_queue" ROLE feature
              SOURCES contenders/ringpool_queue.c LIBRARIES ringpool::ringpool)

add_executable(bench-scaling scaling.c)
target_link_libraries(bench-scaling PRIVATE bench-harness ringpool::ringpool)
add_contender(scaling ABOUT "ringpool with many delayed jobs, tokens or names" ROLE scaling PROGRAM bench-scaling)

add_dependencies(ringpool-bench bench-features bench-scaling)
