(** Without divergence, the threads of a block pass the same barriers in the same order. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Import Kernel.Safety Proof.Transitions Protocol.Finite Protocol.History.
Import ListNotations.

Definition stop_of (a : action) : list site := match a with Arrived s WholeBlock _ _ _ => [s] | _ => [] end.

(** The sites of the block barriers in a trace. *)
Definition stops : list action -> list site := flat_map stop_of.

Lemma stops_app a b : stops (a ++ b) = stops a ++ stops b.
Proof. apply flat_map_app. Qed.

Lemma arrivals_stops actions : arrivals WholeBlock actions = length (stops actions).
Proof. unfold arrivals. induction actions as [| [| | s [] | | | |] rest step]; simpl; auto. Qed.

Lemma visits_stops s actions :
  history actions (visits (barrier_at s)) = Z.of_nat (count_occ Pos.eq_dec (stops actions) s).
Proof.
  rewrite history_visits. f_equal. induction actions as [| [| | other [] | | | |] rest step]; simpl; auto.
  unfold marked at 1. simpl. destruct (Pos.eqb_spec other s), (Pos.eq_dec other s); simpl; congruence.
Qed.

Lemma stop_in actions : forall earlier s later, stops actions = earlier ++ s :: later ->
  exists before what offer lane after,
    actions = before ++ Arrived s WholeBlock what offer lane :: after /\ stops before = earlier.
Proof.
  induction actions as [| a actions step]; intros earlier s later split; [now destruct earlier|].
  assert (skip : forall rest, stops actions = rest ++ s :: later -> earlier = stop_of a ++ rest ->
    exists before what offer lane after,
      a :: actions = before ++ Arrived s WholeBlock what offer lane :: after /\ stops before = earlier).
  { intros rest (before & what & offer & lane & after & -> & <-)%step ->.
    now exists (a :: before), what, offer, lane, after. }
  destruct a as [| | here [] what offer lane | | | |]; try now apply (skip earlier).
  destruct earlier as [| first earlier]; injection split as -> split; [| now apply (skip earlier)].
  now exists [], what, offer, lane, actions.
Qed.

Lemma last_occurrence s l : 0 < count_occ Pos.eq_dec l s ->
  exists earlier later, l = earlier ++ s :: later /\ count_occ Pos.eq_dec l s = S (count_occ Pos.eq_dec earlier s).
Proof.
  induction l as [| x l step] using rev_ind; [easy|]. rewrite count_occ_app. simpl.
  destruct (Pos.eq_dec x s) as [->|]; [exists l, []; split; [reflexivity | lia]|]. rewrite Nat.add_0_r.
  intros (earlier & later & -> & count)%step. exists earlier, (later ++ [x]). now rewrite <- app_assoc.
Qed.

Lemma one_extends_other {A} (l l' : list A) :
  (forall front a b rest rest', l = front ++ a :: rest -> l' = front ++ b :: rest' -> a = b) ->
  (exists more, l' = l ++ more) \/ (exists x more, l = l' ++ x :: more).
Proof.
  revert l'. induction l as [| a l step]; intros l' alike; [left; now exists l'|].
  destruct l' as [| b l']; [right; now exists a, l|]. rewrite (alike [] a b l l') by reflexivity.
  destruct (step l') as [[more ->] | (x & more & ->)]; [| left; now exists more | right; now exists x, more].
  intros front x y rest rest' -> ->. apply (alike (a :: front) x y rest rest'); [reflexivity|].
  simpl. f_equal. symmetry. now apply (alike [] a b (front ++ x :: rest) (front ++ y :: rest')).
Qed.

Lemma firstn_before {A} (before after : list A) : firstn (length before) (before ++ after) = before.
Proof. rewrite <- (Nat.add_0_r (length before)), firstn_app_2. apply app_nil_r. Qed.

Section Execution.
  Variables (k : kernel) (X : execution).
  Hypotheses (executed : executes X k) (converges : divergence_free k).

  Definition past_of (e : event) : list action := firstn (index_of e) (trace X (thread_of e)).

  Lemma event_in t before a after : trace X t = before ++ a :: after ->
    action_at X (Event t (length before)) = Some a /\ past_of (Event t (length before)) = before.
  Proof.
    intros split. unfold action_at, past_of. simpl. now rewrite split, firstn_before, nth_error_app2, Nat.sub_diag.
  Qed.

  Lemma trace_around e a : action_at X e = Some a ->
    exists after, trace X (thread_of e) = past_of e ++ a :: after /\ length (past_of e) = index_of e.
  Proof.
    intros (before & after & split & index)%nth_error_split. exists after. unfold past_of.
    now rewrite split, <- index, firstn_before.
  Qed.

  Lemma arrival_in t before s what offer lane after :
    trace X t = before ++ Arrived s WholeBlock what offer lane :: after ->
    arrival X (Event t (length before)) s WholeBlock (length (stops before)).
  Proof.
    intros [action past]%event_in. split; [eauto|]. fold (past_of (Event t (length before))).
    now rewrite past, arrivals_stops.
  Qed.

  Lemma arrival_stop e s n : arrival X e s WholeBlock n -> nth_error (stops (trace X (thread_of e))) n = Some s.
  Proof.
    intros [(what & offer & lane & (after & split & _)%trace_around) ->]. fold (past_of e).
    now rewrite arrivals_stops, split, stops_app, nth_error_app2, Nat.sub_diag.
  Qed.

  Lemma arrival_misses e f s s' n :
    arrival X e s WholeBlock n -> arrival X f s' WholeBlock n -> block (thread_of e) = block (thread_of f) ->
      s <> s' ->
    misses X e (thread_of f).
  Proof.
    intros first second same different. exists s, WholeBlock, n. repeat apply conj; try apply first; auto.
    1-5: destruct second as [(? & ? & ? & action) _]; apply (happens_launched _ _ executed f), happens_action;
      eauto.
    intros g thread (_ & site & site' & m & mine & theirs%arrival_stop & equal).
    assert (m = n) as -> by (destruct mine, first; congruence).
    apply arrival_stop in first, second, mine. rewrite thread in theirs. specialize (equal eq_refl). congruence.
  Qed.

  Lemma stops_agree t u : block t = block u ->
    forall front s s' rest rest', stops (trace X t) = front ++ s :: rest ->
      stops (trace X u) = front ++ s' :: rest' -> s = s'.
  Proof.
    intros same front s s' rest rest' (? & ? & ? & ? & ? & first%arrival_in & <-)%stop_in
      (? & ? & ? & ? & ? & second%arrival_in & equal)%stop_in.
    rewrite equal in second. destruct (Pos.eq_dec s s'); [assumption|].
    edestruct (proj2 (converges X executed)).
    split; [eapply (arrival_misses _ _ _ _ _ first second) | eapply (arrival_misses _ _ _ _ _ second first)]; auto.
  Qed.

  (** What [u] did about the barrier at [s] that the thread of [e] passed last. *)
  Theorem barrier_partner e s u :
    happens (graph_of X) e -> launched (launch_of X) u -> block (thread_of e) = block u ->
    let passed f := history (past_of f) (visits (barrier_at s)) in
    (0 < passed e)%Z ->
    exists f a, thread_of f = u /\ action_at X f = Some a /\
      ((mark_of a = Some (barrier_at s) /\ (passed f + 1 = passed e)%Z /\
        exists own, barrier (graph_of X) f own /\ po (graph_of X) own e) \/
       (a = Returned /\ (passed f < passed e)%Z /\ exists own, misses X own u /\ po (graph_of X) own e)).
  Proof.
    intros real running same passed. subst passed. cbv beta. rewrite visits_stops. intros some.
    destruct (last_occurrence s (stops (past_of e))) as (front & later & split & ->); [lia|].
    apply stop_in in split as (before & what & offer & lane & after & split & <-).
    destruct (proj1 (happens_action _ _) real) as [now_ (rest & whole & index)%trace_around].
    rewrite split in whole, index. rewrite app_length in index. rewrite <- app_assoc in whole.
    simpl in whole, index.
    set (t := thread_of e) in *. pose (own := Event t (length before)).
    pose proof (arrival_in _ _ _ _ _ _ _ whole) as arrived. destruct (event_in _ _ _ _ whole) as [action _].
    assert (left_ : exists v, action_at X (Event t (S (length before))) = Some (Left v)).
    { destruct (threads_run _ _ executed t) as [state runs_].
      destruct (after ++ now_ :: rest) as [| next more] eqn:tail; [now destruct after|].
      destruct (proj1 (runs_adjacent _ _ _ _ runs_ _ _ _ _ whole) eq_refl) as [v ->]. exists v.
      unfold action_at. cbn [thread_of index_of].
      now rewrite whole, nth_error_app2, Nat.sub_succ_l, Nat.sub_diag by lia. }
    destruct left_ as [v left_].
    assert (order : po (graph_of X) own e) by (repeat split; auto; [apply happens_action; eauto | simpl; lia]).
    destruct (one_extends_other (stops before ++ [s]) (stops (trace X u))) as [[more theirs] |
      (x & more & theirs)].
    - intros front a b rest1 rest2 mine theirs.
      apply (stops_agree t u same front a b (rest1 ++ stops (after ++ now_ :: rest)) rest2); [| assumption].
      change (a :: rest1 ++ ?tail) with ((a :: rest1) ++ tail).
      now rewrite app_assoc, <- mine, <- app_assoc, whole, stops_app.
    - rewrite <- app_assoc in theirs.
      apply stop_in in theirs as (before' & what' & offer' & lane' & after' & whole' & equal).
      pose proof (arrival_in _ _ _ _ _ _ _ whole') as arrived'. rewrite equal in arrived'.
      destruct (event_in _ _ _ _ whole') as [action' past']. eexists (Event u (length before')), _.
      split; [reflexivity|]. split; [eassumption|]. left. rewrite visits_stops, past', equal.
      split; [reflexivity|]. split; [lia|]. exists own. split; [| assumption].
      exists WholeBlock. split; [exact I|]. split; (split; [now split|]); eauto 8.
    - assert (shorter : exists extra, stops before = stops (trace X u) ++ extra).
      { destruct more as [| y more _] using rev_ind; [exists [] | exists (x :: more)];
          rewrite ?app_nil_r; rewrite ?app_comm_cons, ?app_assoc in theirs; now apply app_inj_tail in theirs. }
      destruct shorter as [extra shorter].
      assert (absent : forall f, thread_of f = u -> ~ joins X WholeBlock f own).
      { intros f <- (_ & site & site' & n & mine & came%arrival_stop & _).
        assert (n = length (stops before)) as -> by (destruct mine, arrived; subst own; congruence).
        rewrite (proj2 (nth_error_None _ _)) in came; [discriminate|]. rewrite shorter, app_length. lia. }
      destruct (meetings_completed _ _ executed own _ _ _ _ _ _ action left_) as [waited _].
      destruct (waited u running (conj same I)) as [(f & thread & came) | gone]; [now destruct (absent f)|].
      apply in_split in gone as (before' & after' & whole').
      destruct (event_in _ _ _ _ whole') as [action' past'].
      exists (Event u (length before')), Returned. split; [easy|]. split; [easy|]. right. split; [easy|]. split.
      + rewrite visits_stops, past', shorter, whole', stops_app, !count_occ_app. unfold site. lia.
      + exists own. split; [| assumption]. now exists s, WholeBlock, (length (stops before)).
  Qed.

  Lemma returns_once e f :
    action_at X e = Some Returned -> action_at X f = Some Returned -> thread_of e = thread_of f -> e = f.
  Proof.
    assert (last : forall g, action_at X g = Some Returned -> length (trace X (thread_of g)) = S (index_of g)).
    { intros g ([| next more] & whole & index)%trace_around; [rewrite whole, app_length; simpl; lia|].
      destruct (threads_run _ _ executed (thread_of g)) as [state runs_].
      now destruct (runs_adjacent _ _ _ _ runs_ _ _ _ _ whole). }
    intros first%last second%last same. destruct e, f. simpl in *. congruence.
  Qed.
End Execution.
